"""Groups of a network's tokens."""
