"""`evaluate` and `compare`."""

from pathlib import Path

from tmseg.core.commands import Command, shared
from tmseg.core.settings.option import Data, Option, Output
from tmseg.core.settings.scoring import ScoreSettings

TABLE_FORMATS = {".txt": "text", ".md": "markdown", ".tex": "latex", ".csv": "csv", ".json": "json"}
_PLOT = Option("plot", "Draw precision and recall: FILE.png, .pdf or .svg.", Output)

EVALUATE = Command(
    "api.evaluating:run_evaluate",
    """Score labels, objects, boundaries or a hierarchy against truth.

    INPUT is an artifact, one map, or a folder of maps: PNG, TIFF, .npy or .mat. When a gate fails,
    -o NAME.json is written as NAME.failed.json, so that make tries again.

    Example:
      tmseg evaluate labels/ --truth masks/ --names classes.txt --per-class
      tmseg evaluate cells/ --truth outlines/ --objects
      tmseg evaluate labels.npz --truth groundTruth/val --require 'covering>=0.55'
    """,
    shared.MAPS,
    shared.truth(),
    ScoreSettings.options(),
    Option("json", "Print JSON instead of the table.", bool, False, shell_only=True),
    Option("per_class", "Add each class to the table.", bool, False, shell_only=True),
    Option("per_image", "Add each image to the table.", bool, False, shell_only=True),
    shared.output("Also write FILE.json, or FILE.csv with a row per image."),
    Option("official", "Write the benchmark's eval_*.txt here.", Output),
    _PLOT,
    Option("compare", "Add this file's curve to --plot.", Path, many=True),
    Option("require", "Exit 3 unless, say, 'ari>=0.3'.", many=True, metavar="TEST"),
    Option("baseline", "Exit 3 if a score is worse than in this JSON.", Path),
    Option("margin", "Loss that --baseline allows.", float, 0.0, low=0),
    shared.CLUSTER,
    shared.COMMON,
)
COMPARE = Command(
    "api.evaluating:run_compare",
    """Put runs side by side, and say whether their differences are real.

    FILES are what evaluate -o wrote, for the same images and truth. Each is compared with the
    first, with a 95% interval. A paper's NAME_bdry_thr.txt is shown as a published curve.

    Example:
      tmseg compare old.json new.json HED_bdry_thr.txt --format latex --plot pr.pdf
    """,
    Option("files", type=Data, many=True, required=True, positional=True),
    Option(
        "format",
        "The table's form.",
        words=tuple(TABLE_FORMATS.values()),
        shown_default="text, or by the ending of -o",
    ),
    Option("json", "The same as --format json.", bool, False),
    Option("scores", "The table's scores.", metavar="NAME,...", shown_default="all"),
    _PLOT,
    shared.output("FILE.txt, .md, .tex, .csv or .json.", shown_default="standard output"),
    shared.COMMON,
    rivals=[({"json"}, {"format"})],
)
