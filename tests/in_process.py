"""The command in this process, on real standard streams. It saves starting Python each time."""

import logging
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path

from PIL import Image

from tmseg.cli.main import execute


def run_here(arguments, stdin, cwd="."):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for path, content in zip(paths, (stdin, b"", b"")):
            path.write_bytes(content)
        with ExitStack() as undo:
            undo.enter_context(chdir(cwd))
            _restore_afterwards(undo, Image, "MAX_IMAGE_PIXELS")
            logger = logging.getLogger("tmseg")
            _restore_afterwards(undo, logger, "handlers")
            undo.callback(logger.setLevel, logger.level)
            for number, path in enumerate(paths):
                _redirect(undo, number, path)
            status = execute(list(arguments))
        output, errors = (path.read_bytes() for path in paths[1:])
    return subprocess.CompletedProcess(arguments, status, output, errors)


def _restore_afterwards(undo, owner, name):
    undo.callback(setattr, owner, name, getattr(owner, name))


def _redirect(undo, number, path):
    before, opened = os.dup(number), os.open(path, os.O_RDWR)
    undo.callback(os.close, before)
    undo.callback(os.dup2, before, number)
    os.dup2(opened, number)
    os.close(opened)
    _restore_afterwards(undo, sys, path.name)
    stream = open(number, "w" if number else "r", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    setattr(sys, path.name, undo.enter_context(stream))
