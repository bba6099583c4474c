"""The commands' work without their options: sources in, batches out."""
