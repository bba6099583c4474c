"""Options that several commands share, each defined once."""

from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import click

from tmseg.cli import config
from tmseg.core.settings.base import Settings, flag_of
from tmseg.core.settings.images import MAX_SIDE, parse_bands

Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path)


def group(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


class _NumberOrWord(click.ParamType):
    def __init__(self, words: list[str]) -> None:
        self.words, self.name = words, "|".join(["INTEGER", *words])

    def get_metavar(self, *_: Any, **__: Any) -> str:
        return self.name

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return value if value in self.words else click.INT.convert(value, param, ctx)


def _option(field: Field[Any], default: Any) -> Decorator:
    flag, rules = flag_of(field.name), field.metadata
    if isinstance(default, bool):
        return click.option(f"{flag}/--no-{flag[2:]}", default=default, help=rules["help"])
    kind: Any = str
    if rules["words"]:
        kind = (
            click.Choice(rules["words"]) if rules["low"] is None else _NumberOrWord(rules["words"])
        )
    elif rules["low"] is not None:
        kind = float if field.type in (float, float | None) else int
    return click.option(flag, type=kind, default=default, help=rules["help"])


def settings(kind: type[Settings], *names: str, **defaults: Any) -> Decorator:
    """An option for each of the class's fields, or for those named."""
    chosen = [field for field in fields(kind) if not names or field.name in names]
    return group(*(_option(field, defaults.get(field.name, field.default)) for field in chosen))


common = group(
    click.option("--seed", type=int, default=0, help="Seed of every random choice."),
    click.option(
        "-j", "--jobs", type=click.IntRange(1, 1024), show_default="the cores available",
        help="Cores to work on.",
    ),
    click.option(
        "--config", type=PATH, is_eager=True, callback=config.load,
        help="TOML file with one table of defaults per command.",
    ),
    click.option("-q", "--quiet", is_flag=True, help="No progress bars or notes."),
)  # fmt: skip
cluster = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
listing = group(
    click.option("--only", type=PATH, help="Keep the images named in this file, one a line."),
    click.option("--recursive", is_flag=True, help="Read subfolders too."),
)


class _Bands(click.ParamType):
    name = "N,N,N"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, ...]:
        return parse_bands(value)


def reading(default: int | None = MAX_SIDE, shown: str | bool = True) -> Decorator:
    return group(
        click.option(
            "--max-side", type=click.IntRange(0), default=default, show_default=shown,
            help="Work on a copy no longer than this; 0 for full size.",
        ),
        click.option(
            "--bands", type=_Bands(), show_default="the first three",
            help="The bands to use as red, green and blue, counted from 1.",
        ),
    )  # fmt: skip


image_files = group(
    click.argument("images", nargs=-1, required=True, type=PATH),
    listing,
    click.option("--skip-bad", is_flag=True, help="Leave out unreadable images, and say which."),
)
images = group(image_files, reading())
photographs = group(
    click.option("--images", type=PATH, multiple=True, help="The images: a folder or file."),
    reading(),
)
artifact = group(click.argument("source", metavar="[INPUT]", type=PATH, default="-"), listing)
kind = click.option(
    "--kind", type=click.Choice(["labels", "boundaries"]),
    help="What a grey PNG holds, where it could be either.",
)  # fmt: skip
names = click.option(
    "--names", type=PATH, help="Class list: a name a line, a labelmap.txt or a YOLO data.yaml."
)
_VOID = "ID|NAME|R,G,B|none"
label_pngs = group(
    names,
    click.option(
        "--patch", type=click.IntRange(1, 256), default=1,
        help="Cell side in another tool's label PNGs, in pixels.",
    ),
    click.option(
        "--void", metavar=_VOID, show_default="255 among small ids",
        help="What means 'no label' in label PNGs.",
    ),
    click.option("--shared-ids", is_flag=True, help="An id means the same in every label PNG."),
)  # fmt: skip
maps = group(artifact, kind, label_pngs)
network = group(
    click.option(
        "--weights", metavar="NAME", show_default="facebook/dinov2-small",
        help="DINOv2 model: a Hugging Face name or a folder.",
    ),
    click.option(
        "--device", type=click.Choice(["cpu", "cuda", "mps"]), default="cpu",
        help="Where DINOv2 runs.",
    ),
)  # fmt: skip


def truth(required: bool = True) -> Decorator:
    """`--names` is not among these, since it comes with `maps`."""
    return group(
        click.option(
            "--truth", type=PATH, required=required,
            help="Folder of masks or annotations, paired by key; a COCO file; or one mask.",
        ),
        click.option(
            "--truth-kind", type=click.Choice(["labels", "boundaries"]),
            show_default="decided for the whole set", help="What truth PNGs hold.",
        ),
        click.option(
            "--truth-void", metavar=_VOID, show_default="--void",
            help="What means 'no label' in the truth.",
        ),
        click.option("--truth-suffix", metavar="END", help="What follows the key in truth files."),
        click.option("--suffix", metavar="END", help="An ending of the keys that the truth lacks."),
        click.option("--annotator", metavar="NAME", help="Keep only this annotator's subfolder."),
    )  # fmt: skip


def output(help: str, **extra: Any) -> Decorator:
    # Not a Path, which would drop the slash that marks a folder.
    return click.option("-o", "--output", type=click.Path(), help=help, **extra)


artifact_output = output("FILE.npz.", show_default="standard output")
folder_rules = group(
    click.option("--clean", is_flag=True, help="Remove the folder's other results."),
    click.option("--resume", is_flag=True, help="Do only the images that are new or have changed."),
)
map_output = group(
    output("FILE.npz, FILE.png or FOLDER/.", show_default="standard output"), folder_rules
)
