"""Finding files, giving each a key, and pairing them by it."""
