"""Running the real command, and pictures whose right answer is plain."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from PIL import Image

import tmseg
from in_process import run_here
from tmseg.cli.main import cli

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "tmseg"]
COLOURS = np.array([(200, 40, 40), (40, 170, 60), (50, 70, 210), (230, 220, 90)])


def attempt(*arguments, stdin=b"", **options):
    """In this process, which is far quicker, unless an option for `subprocess` needs another."""
    if options.keys() <= {"cwd"}:
        return run_here(list(map(str, arguments)), stdin, **options)
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, timeout=600, **options
    )


def run(*arguments, **options):
    """Standard output of a command that must succeed."""
    done = attempt(*arguments, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def refused(*arguments, status=1, **options):
    """The one line, or a gate's table, with which a command must fail."""
    done = attempt(*arguments, **options)
    message = done.stderr.decode()
    assert done.returncode == status, message
    assert message.startswith("tmseg: ") and (status == 3 or message.count("\n") == 1), message
    assert status == 3 or not done.stdout
    return message


def call(*arguments):
    """Standard error of a command that must succeed. A refusal is raised, as in Python."""
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stderr


def pipe(*stages):
    """Output of the stages joined by real pipes."""
    processes = []
    for stage in stages:
        before = processes[-1].stdout if processes else subprocess.DEVNULL
        processes.append(
            subprocess.Popen([*COMMAND, *map(str, stage)], stdin=before, stdout=subprocess.PIPE)
        )
    output = processes[-1].communicate()[0]
    assert [process.wait() for process in processes] == [0] * len(stages)
    return output


def scores(*arguments, **options):
    return json.loads(run("evaluate", *arguments, "--json", **options))


def arrays(path, name="labels"):
    source = tmseg.open_artifact(path)
    return {key: source.load(key).arrays[name] for key in source.keys}


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    picture.save(path, **options)
    return path


def painted(seed, shape=(72, 96)):
    """A noisy picture of three colours, as uint8 RGB, and its uint8 labels."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    labels = np.where(x < rng.integers(shape[1] // 3, shape[1] // 2), 0, 1).astype(np.uint8)
    labels[y > rng.integers(shape[0] // 2, 2 * shape[0] // 3)] = 2
    labels = (labels + seed) % 3
    noisy = COLOURS[labels] + rng.normal(0, 6, (*shape, 3))
    return np.clip(noisy, 0, 255).astype(np.uint8), labels


def as_float(pixels):
    return (pixels / 255).astype(np.float32)


def blobs(rng, shape, count):
    """A random label map of convex regions."""
    y, x = np.indices(shape)
    centres = rng.random((count, 2)) * shape
    return np.argmin([(y - a) ** 2 + (x - b) ** 2 for a, b in centres], axis=0).astype(np.int32)
