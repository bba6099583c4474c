from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tmseg.cli import config, options
from tmseg.errors import SettingError
from tmseg.settings import (
    CodebookSettings,
    CutSettings,
    DescriptorSettings,
    MixtureSettings,
    SegmentSettings,
    SpatialLdaSettings,
)

if TYPE_CHECKING:
    from tmseg.cli.call import Call

_FIT = ("fit-lda", "fit-slda")
_NETWORK = ("codebook", "maxent-predict")
# For each method: the options that it takes, and the stages' tables that each one overrides.
_OPTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "topics": {
        **dict.fromkeys(("features", "words", "patch"), ("codebook",)),
        **dict.fromkeys(("topics", "iterations"), _FIT),
        **dict.fromkeys(("threshold", "count"), ("regions",)),
        **dict.fromkeys(("weights", "device"), _NETWORK),
        **dict.fromkeys(("sampler", "mask", "refine", "model", "save_model"), ()),
    },
    "gmm": dict.fromkeys(("features", "classes", "sample"), ("superpixel-gmm",)),
    "contours": {
        **dict.fromkeys(("threshold", "count"), ("regions",)),
        **dict.fromkeys(("weights", "device"), _NETWORK),
        **dict.fromkeys(("features", "model"), ()),
    },
}
_FIRST_STAGE = {"topics": "codebook", "gmm": "superpixel-gmm", "contours": "maxent-predict"}
_FIXED_BY_A_MODEL = ("features", "words", "patch", "topics", "iterations", "sampler", "save_model")


@click.command()
@options.images
@options.settings(SegmentSettings)
@click.option(
    "--features",
    type=click.Choice(["texture", "filterbank", "dinov2", "source", "local"]),
    show_default="texture; local for contours",
    help="topics: texture, filterbank, dinov2; gmm: texture, source; contours: local, dinov2.",
)
@options.settings(SpatialLdaSettings, "topics", "iterations", iterations=100)
@options.settings(CodebookSettings, "words")
@options.settings(DescriptorSettings, "patch")
@options.settings(MixtureSettings, "classes", "sample")
@options.settings(CutSettings)
@click.option("--model", metavar="FILE", help="Apply saved topics, or this tagger for contours.")
@click.option("--save-model", type=click.Path(), help="Keep the codebook and topics in FILE.npz.")
@options.network
@options.map_output
@options.common
def command(**given: Any) -> None:
    """Segment IMAGES by topics, Gaussian mixtures or closed contours.

    Other settings come from the tables of the stages that it runs, in --config.

    \b
    Example:
      tmseg segment photos/ --topics 8 -o labels/
      tmseg segment photo.jpg --method contours --count 12 -o regions.png
    """
    from tmseg import pipelines
    from tmseg.cli.call import Call
    from tmseg.io.destination import Destination
    from tmseg.stages.contours import SHIPPED_MODELS, model_path

    call = Call(given)
    tables, method = _tables(call), given["method"]
    plan = pipelines.Plan(call.settings(SegmentSettings), tables, call.run)
    tagger = tables["maxent-predict"].get("model")
    with call.output() as write, ExitStack() as outputs:
        if method == "gmm":
            given["regions"] = tables["superpixel-gmm"].get("regions")
            images = call.images()
            write(pipelines.segment_gmm(images, call.regions() if given["regions"] else None, plan))
        elif method == "contours":
            if given["features"] not in (None, *SHIPPED_MODELS):
                raise SettingError("--method contours takes --features local or dinov2")
            name = given["model"] or given["features"] or tagger or "local"
            model = call.artifact(model_path(name), "maxent")
            write(pipelines.segment_contours(call.images(), model, plan))
        else:
            saved = call.artifact(Path(given["model"]), "topics") if given["model"] else None
            save = None
            if given["save_model"]:
                _check_apart(call)
                destination = Destination(given["save_model"], call.inputs, maps=False)
                save = outputs.enter_context(destination.writer())
            stored_side = saved.header.facts["max_side"] if saved else None
            images = call.images(None if call.given("max_side") else stored_side)
            edges = call.artifact(model_path(tagger), "maxent") if tagger else None
            write(pipelines.segment_topics(images, plan, saved, edges, save))


def _check_apart(call: "Call") -> None:
    if Path(call.options["save_model"]).resolve() == Path(call.options["output"] or "-").resolve():
        raise SettingError("--save-model and -o name the same file")


def _tables(call: "Call") -> dict[str, dict[str, Any]]:
    """The config's tables with segment's own options on top. Completes the options from them."""
    context, given, method = click.get_current_context(), call.options, call.options["method"]
    tables: dict[str, dict[str, Any]] = defaultdict(dict)
    tables.update(
        {name: dict(table) for name, table in context.meta.get(config.TABLES, {}).items()}
    )
    chosen, flags = set(filter(call.given, given)), call.flags()
    unused = {name for names in _OPTIONS.values() for name in names} - set(_OPTIONS[method])
    for name in sorted(flags & unused):
        raise SettingError(f"--{name.replace('_', '-')} does not apply to --method {method}")
    for name in sorted(flags & set(_FIXED_BY_A_MODEL)) if given["model"] else ():
        raise SettingError(f"--{name.replace('_', '-')} does not go with --model, which fixes it")
    if chosen & {"threshold", "count"}:
        tables["regions"] = {}
    for name in chosen:
        for stage in list(tables) if name == "seed" else _OPTIONS[method].get(name, ()):
            tables[stage][name] = given[name]
    for name in {"max_side", "only", "recursive", "skip_bad"} - chosen:
        given[name] = tables[_FIRST_STAGE[method]].get(name, given[name])
    if "mask" not in chosen:
        given["mask"] = bool(set(tables["mask"]) - {"seed"})
    return tables
