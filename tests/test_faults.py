"""Signals, full disks, closed pipes and outputs that are in the way, with real processes."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from helpers import COMMAND, ROOT, refused, run, save, scores


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("output", ["topics.npz", "labels/"])
@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_leaves_the_old_output_and_no_process(corpus, tmp_path, output, number, status):
    fit = ["fit-slda", str(corpus.words), "-o", f"{tmp_path}/{output}"]
    run(*fit, "--iterations", 2)
    before = contents(tmp_path)
    terminal, its_end = pty.openpty()
    subprocess.run(["stty", "rows", "24", "cols", "80"], stdin=its_end, check=True)
    process = subprocess.Popen(
        [*COMMAND, *fit, "--iterations", "1000000", "-j", "2"],
        stderr=its_end,
        start_new_session=True,
    )
    os.close(its_end)
    assert b"warm-up" in os.read(terminal, 999)  # The progress bar, so the work is under way.
    process.send_signal(number)
    assert process.wait(30) == status
    os.close(terminal)
    assert contents(tmp_path) == before
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize("output", ["out.npz", "out/"])
def test_a_full_disk_leaves_the_old_output(corpus, tmp_path, output):
    predict = "maxent-predict", corpus.images, "-o", f"{tmp_path}/{output}"
    run(*predict)
    before = contents(tmp_path)
    message = refused(
        *predict, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
    )
    assert "out" in message and "too large" in message and contents(tmp_path) == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_device(corpus):
    assert "/dev/full: No space left" in refused("mask", corpus.topics, "-o", "/dev/full")


@pytest.mark.parametrize("command", ["mask", "info"])
def test_a_closed_pipe_is_quiet(corpus, command):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [*COMMAND, command, corpus.topics], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_fifo_is_written_and_a_terminal_is_not(corpus, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    writer = subprocess.Popen([*COMMAND, "mask", corpus.topics, "-o", tmp_path / "fifo"])
    assert (tmp_path / "fifo").read_bytes() == run("mask", corpus.topics) and writer.wait() == 0
    terminal, its_end = pty.openpty()
    done = subprocess.run([*COMMAND, "mask", corpus.topics], stdout=its_end, stderr=subprocess.PIPE)
    os.close(terminal)
    assert done.returncode == 2 and b"terminal" in done.stderr


def test_no_output_replaces_an_input_or_a_strangers_picture(corpus, tmp_path):
    photos = shutil.copytree(corpus.images, tmp_path / "photos")
    topics = shutil.copy(corpus.topics, tmp_path)
    run("mask", topics, "-o", f"{tmp_path}/labels/")
    (tmp_path / "link.npz").symlink_to(topics)
    before = contents(tmp_path)
    assert "is an input" in refused("segment", photos, "-o", photos)
    assert "is an input" in refused("segment", photos / "a.png", "-o", photos / "a.png")
    assert "did not write" in refused("mask", topics, "-o", photos)
    assert "did not write" in refused("render", topics, "-o", photos / "a.png")
    assert "is an input" in refused("render", topics, "--images", photos, "-o", photos)
    assert "is an input" in refused("mask", topics, "-o", tmp_path / "link.npz")
    assert "is an input" in refused("mask", tmp_path / "labels", "-o", tmp_path / "labels")
    assert "Not a directory" in refused("mask", topics, "-o", photos / "a.png/x.npz")
    assert contents(tmp_path) == before


def test_a_second_run_removes_only_its_own_old_labels(corpus, tmp_path):
    out = tmp_path / "out"
    run("mask", corpus.topics, "-o", f"{out}/")
    shutil.copy(out / "b.png", out / "kept copy.png")
    save(out / "d.png", np.zeros((72, 96), np.uint8))
    (tmp_path / "only.txt").write_text("a")
    run("mask", corpus.topics, "--only", tmp_path / "only.txt", "-o", out / "tmseg-index.json")
    assert {p.name for p in out.iterdir()} == {
        "a.png",
        "d.png",
        "kept copy.png",
        "tmseg-index.json",
    }
    assert list(scores(out, "--truth", corpus.truth)["images"]) == ["a"]


def test_a_kill_while_files_are_swapped_is_noticed_and_mended(corpus, tmp_path):
    script = """
import os, pathlib
from tmseg.cli.main import main
replace = pathlib.Path.replace
pathlib.Path.replace = lambda a, b: os.kill(os.getpid(), 9) if b.name == "c.png" else replace(a, b)
main()
"""
    masking = ["mask", corpus.topics, "-o", f"{tmp_path}/"]
    run(*masking)
    whole = contents(tmp_path)
    assert subprocess.run([sys.executable, "-c", script, *masking, "--size", "3"]).returncode == -9
    assert not (tmp_path / "tmseg-index.json").exists()
    assert "did not finish" in refused("evaluate", tmp_path, "--truth", corpus.truth)
    run(*masking)
    assert contents(tmp_path) == whole


def test_an_install_with_nowhere_to_cache(corpus, tmp_path):
    """Root ignores permissions, so files stand where the cache folders would go."""
    package = shutil.copytree(
        ROOT / "tmseg", tmp_path / "tmseg", ignore=shutil.ignore_patterns("__pycache__")
    )
    for marker in package.rglob("__init__.py"):
        (marker.parent / "__pycache__").touch()
    homeless = {"HOME": "/dev/null/home", "PYTHONPATH": str(tmp_path)}
    assert run("mask", corpus.topics, env=homeless, cwd=tmp_path) == run("mask", corpus.topics)
    assert not list(package.rglob("*.nbi"))


def test_commands_that_compile_into_one_cold_cache(corpus, tmp_path):
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [*COMMAND, "mask", corpus.topics]
    racing = [subprocess.Popen(command, env=cold, stdout=subprocess.PIPE) for _ in range(3)]
    outputs = {process.communicate()[0] for process in racing}
    assert outputs == {run("mask", corpus.topics, env=cold)} and list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize(
    ("flags", "cores"), [("", 8), (" -j4 --jobserver-auth=3,4", 2), ("s -j", 1)]
)
def test_make_jobs_share_the_cores(monkeypatch, flags, cores):
    from tmseg.parallel import available_cores

    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setenv("MAKEFLAGS", flags)
    assert available_cores() == cores
