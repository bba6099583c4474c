"""Writing files and folders, whole or not at all, and never over a user's own."""
