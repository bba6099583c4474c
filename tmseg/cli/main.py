"""The `tmseg` program: its list of commands, its signals and its exit statuses."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import click

from tmseg import __version__
from tmseg.core.errors import TmsegError, suggestion
from tmseg.core.runtime import prepare_process

# The summaries live here so that listing the commands imports none of them.
GROUPS = {
    "Everyday jobs": {
        "segment": "Segment images, without labels or by a saved model.",
        "learn": "Learn your own classes from a few masks or strokes.",
        "relabel": "Name, merge and drop labels, in label maps or a model.",
        "render": "Draw overlays, a contact sheet or an HTML report.",
        "export": "Write labels for an annotation tool or a trainer.",
        "measure": "Write areas, counts and shapes as CSV.",
        "evaluate": "Score labels, boundaries or a hierarchy against truth.",
        "compare": "Put score files side by side, with intervals and a plot.",
        "info": "Say what an artifact holds and how it was made.",
    },
    "Stages: topics": {
        "describe": "Store patch descriptors for codebook and quantize to share.",
        "codebook": "Cluster patch descriptors into visual words.",
        "quantize": "Turn images into grids of visual words.",
        "fit-lda": "Find topics with LDA.",
        "fit-slda": "Find topics with Spatial LDA.",
        "infer": "Label new images with a saved topic model.",
        "mask": "Clean labels with the frequency or connection mask.",
        "refine": "Move labels onto image edges, or vote inside regions.",
        "sweep": "Score a grid of mask settings.",
    },
    "Stages: mixtures and boundaries": {
        "superpixel-gmm": "Segment by Gaussian mixtures on samples in superpixels.",
        "maxent-train": "Train the maximum-entropy boundary tagger.",
        "maxent-predict": "Give each pixel its probability of being a boundary.",
        "regions": "Turn boundaries into closed regions.",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}


class LazyGroup(click.Group):
    """Imports a command's module when the command is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            command = import_module("tmseg.cli." + cmd_name.replace("-", "_")).command
            command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
            return command
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        raise click.UsageError(f"no command '{cmd_name}'; {suggestion(cmd_name, COMMANDS)}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(list(group.items()))


@click.group(
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="tmseg")
def cli() -> None:
    """Segment images and score segmentations, in stages that pipe into one another.

    \b
    Example:
      tmseg segment photos/ -o labels/
      tmseg learn labelled/ --truth masks/ --names classes.txt -o model.npz
      tmseg maxent-predict photo.jpg | tmseg regions --count 12 -o regions.png
    """


def main() -> NoReturn:
    prepare_process()
    _fill_closed_streams()
    # Importing numba makes many long-lived objects; collecting among them only slows the start.
    gc.set_threshold(50_000)
    # Outputs appear whole or not at all, so there is nothing to clean up. An exception
    # could be swallowed by the compiler's callbacks, and would have to wait for the threads.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _: _exit(128 + caught))
    if "_TMSEG_COMPLETE" in os.environ:
        cli.main(prog_name="tmseg")
    if status := execute(_arguments()):
        _exit(status)
    gc.freeze()  # Spares the last collection, which can take longer than a small job.
    sys.exit(0)


def execute(arguments: list[str]) -> int:
    """Run one command, and give its exit status."""
    try:
        # `cli.main` would turn a closed pipe into status 1.
        with suppress(click.exceptions.Exit), cli.make_context("tmseg", arguments) as context:
            cli.invoke(context)
        sys.stdout.flush()
    except BrokenPipeError:
        return 141
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _failure(error.format_message(), error.exit_code)
    except TmsegError as error:
        return _failure(error.message, error.exit_status)
    except OSError as error:
        return _failure(f"{error.filename or 'output'}: {error.strerror or error}", 1)
    except MemoryError:
        return _failure("out of memory; lower --jobs or --max-side", 1)
    return 0


def _fill_closed_streams() -> None:
    """A file opened later would take a closed stream's number, and receive what is printed."""
    for name, mode, access in (
        ("stdin", "r", os.O_RDONLY),
        ("stdout", "w", os.O_RDONLY),  # So that results which nobody can get are an error.
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def _arguments() -> list[str]:
    """Windows's shells leave wildcards to the program."""
    if sys.platform != "win32":
        return sys.argv[1:]
    from glob import glob

    return [
        name
        for word in sys.argv[1:]
        for name in (sorted(glob(word)) if "*" in word or "?" in word else []) or [word]
    ]


def _failure(message: str, status: int) -> int:
    with suppress(OSError):
        click.echo("tmseg: " + " ".join(message.splitlines()), err=True)
    return status


def _exit(status: int) -> NoReturn:
    """At once, without waiting for the work that threads or processes have begun."""
    if children := getattr(sys.modules.get("multiprocessing"), "active_children", None):
        for worker in children():
            worker.kill()
            worker.join()
    os._exit(status)
