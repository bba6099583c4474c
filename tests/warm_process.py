"""The command in a real process, forked from one that has done the slow imports already."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("pytest", "joblib"),
        *("scipy.optimize", "scipy.ndimage", "scipy.io", "skimage.segmentation._watershed"),
        *("tmseg.segmenters.job", "tmseg.segmenters.topics", "tmseg.stages.gating"),
        *("tmseg.stages.mixtures", "tmseg.cli.inputs", "filelock"),
    ]
)


def _command(arguments, folder, environment, streams):
    from tmseg.cli.main import main

    os.chdir(folder)
    os.environ.update(environment)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), number)
    sys.stdin, sys.argv = open(0), ["tmseg", *arguments]  # noqa: SIM115
    main()


def run_warm(arguments, stdin):
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        for path, content in zip(streams, (stdin, b"", b"")):
            path.write_bytes(content)
        given = arguments, os.getcwd(), dict(os.environ), streams
        process = _CONTEXT.Process(target=_command, args=given)
        process.start()
        process.join(600)
        process.kill()
        output, errors = (path.read_bytes() for path in streams[1:])
    return subprocess.CompletedProcess(arguments, process.exitcode, output, errors)
