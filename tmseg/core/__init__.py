"""What every package shares: records, settings, errors and the list of commands."""
