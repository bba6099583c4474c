"""Learning the user's own classes from masks or strokes, on arrays."""
