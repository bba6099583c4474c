"""Labels of a working copy to labels of the whole image, without a staircase."""

from tmseg.core.records import Record


def at_full_size(record: Record, image: Record) -> Record:
    """The labels of an image's working copy, enlarged to its full size along its edges.

    The record is returned as it is if `image` holds no larger copy.
    """
    if "full" not in image.arrays:
        return record
    from tmseg.maps.upsampling import enlarge_labels

    labels = enlarge_labels(record.arrays["labels"], image.arrays["image"], image.arrays["full"])
    return record.with_pixel_labels(labels)
