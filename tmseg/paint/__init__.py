"""`tmseg paint`: a local server, and a page on which to draw masks and watch a model learn."""
