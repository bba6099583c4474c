"""The names of the columns in tmseg's tables.

The writers take their headings from here. So does `io/output/layouts.py`, which tells a table that
tmseg wrote from a user's own.
"""

# Every score, in the order of the tables, with its title in a table for a paper.
SCORE_TITLES = {
    "object_f1": "object F1", "object_f1_75": "object F1 at .75", "object_ap": "object AP",
    "panoptic_quality": "PQ", "count_error": "count error",
    "pair_f1": "pair F1", "ari": "ARI", "accuracy": "accuracy", "mean_accuracy": "mAcc",
    "miou": "mIoU", "class_f1": "class F1", "dice": "Dice", "boundary_iou": "boundary IoU",
    "covering": "covering", "covering_ois": "covering OIS", "covering_best": "covering best",
    "pri": "PRI", "pri_ois": "PRI OIS", "vi": "VI", "vi_ois": "VI OIS",
    "boundary_ods": "ODS", "boundary_ois": "OIS", "boundary_ap": "AP", "boundary_r50": "R50",
}  # fmt: skip
# How the other tables begin: of `compare`, of `sweep`, and of `segment --least-sure`.
COMPARISON = "score", "run", "value", "difference", "low", "high"
SWEEP = "method", "size", "proportion", "iterations"
LEAST_SURE = "image", "confidence"

# The columns of `measure`, in order. The mean intensities follow the first part, and the other
# intensities the second. New columns go at the end, so that no column changes its place.
MEASURES_FIRST = """image label name region pixels fraction regions area centroid_x centroid_y
    box_x box_y box_width box_height perimeter equivalent_diameter
    touches_edge""".split()  # noqa: SIM905
MEASURES_THEN = """unit feret_max feret_min length width orientation solidity circularity
    outline_length major_axis minor_axis plane frame seconds volume sphere_diameter centroid_z
    planes largest_plane map_x map_y group""".split()  # noqa: SIM905
MEASURES_LAST = """replicate confidence parent max_width surface_area sphericity longest_axis
    middle_axis shortest_axis area_unit volume_unit""".split()  # noqa: SIM905
# The measures that can have a distribution, with the power of the unit of length that they are in.
SIZES = dict.fromkeys(
    """equivalent_diameter feret_max feret_min major_axis minor_axis length width max_width
    local_width perimeter outline_length box_width box_height sphere_diameter longest_axis
    middle_axis shortest_axis""".split(),  # noqa: SIM905
    1,
)
SIZES |= {"area": 2, "surface_area": 2, "volume": 3}
SIZES |= {"pixels": 0, "circularity": 0, "solidity": 0, "sphericity": 0}
# What is measured of each band. Its column is named like `mean_band_2` or `max_intensity`.
BAND_STATISTICS = "mean", "sum", "std", "min", "max"

# The columns of any table that hold text. All others hold numbers or blanks.
TEXT = """image name unit area_unit volume_unit group replicate key method match suppression
    score run""".split()  # noqa: SIM905
