"""Training the boundary head that the shipped DINOv2 tagger holds. It needs torch."""
