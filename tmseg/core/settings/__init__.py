"""Every setting with its default, range and help text, stated once. Nothing here imports NumPy."""
