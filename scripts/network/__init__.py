"""Training the shipped network for objects. `make model-objects` runs it."""
