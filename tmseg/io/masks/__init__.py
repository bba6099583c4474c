"""Label maps, boundary maps and truth, and what their values mean."""
