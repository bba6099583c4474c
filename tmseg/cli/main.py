"""The `tmseg` program: its list of commands, its signals and its exit statuses."""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import click

from tmseg import __version__
from tmseg.cli.flags import click_command
from tmseg.core.commands import COMMANDS, GROUPS
from tmseg.core.errors import GateError, TmsegError, suggestion
from tmseg.core.runtime import prepare_process


class LazyGroup(click.Group):
    """Builds a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return click_command(cmd_name)
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        raise click.UsageError(f"no command '{cmd_name}'; {suggestion(cmd_name, COMMANDS)}")

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in group.items()])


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
    except GateError as error:
        return _failure(error.message, error.exit_status, between_lines="\n")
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


def _failure(message: str, status: int, between_lines: str = " ") -> int:
    with suppress(OSError):
        click.echo("tmseg: " + between_lines.join(message.splitlines()), err=True)
    return status


def _exit(status: int) -> NoReturn:
    """At once, without waiting for the work that threads or processes have begun."""
    if children := getattr(sys.modules.get("multiprocessing"), "active_children", None):
        for worker in children():
            worker.kill()
            worker.join()
    os._exit(status)
