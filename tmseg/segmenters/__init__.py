"""A model for each method: fitted on a set of images, applied to one at a time."""
