"""Networks that describe an image as a grid of tokens."""
