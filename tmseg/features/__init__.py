"""What the methods see of an image: filter responses, colour, texture and DINOv2 tokens."""
