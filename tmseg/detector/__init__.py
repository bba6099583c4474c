"""The shipped network that finds objects: its layers, training crops, targets and decoding."""
