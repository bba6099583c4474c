"""The shipped network that finds objects: its layers, targets, decoding and choice of zoom."""
