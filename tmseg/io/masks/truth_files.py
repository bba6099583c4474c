from tmseg.io.masks.truth import digests

__all__ = ["digests"]
