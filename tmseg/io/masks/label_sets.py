from tmseg.io.masks.class_lists import counted

__all__ = ["counted"]
