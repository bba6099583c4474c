"""Images: their stored values, and the view of them that the methods see."""
