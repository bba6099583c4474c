"""The files that tmseg stores and reads back: artifacts and score files."""
