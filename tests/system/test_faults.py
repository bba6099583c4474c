"""Signals, full disks, closed pipes and outputs that are in the way, with real processes."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

from helpers import COMMAND, ROOT, painted, refused, run, save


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
    assert "is an input" in refused("superpixel-gmm", photos, "-o", photos)
    assert "is an input" in refused("superpixel-gmm", photos / "a.png", "-o", photos / "a.png")
    assert "did not write" in refused("mask", topics, "-o", photos)
    assert "did not write" in refused("render", topics, "-o", photos / "a.png")
    assert "is an input" in refused("render", topics, "--images", photos, "-o", photos)
    assert "is an input" in refused("mask", topics, "-o", tmp_path / "link.npz")
    assert "is an input" in refused("mask", tmp_path / "labels", "-o", tmp_path / "labels")
    assert "Not a directory" in refused("mask", topics, "-o", photos / "a.png/x.npz")
    assert contents(tmp_path) == before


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


def children_of(process):
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as listing:
        return [int(number) for number in listing.read().split()]


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for seed in range(40):
        save(folder / f"{seed:02}.png", painted(seed, (160, 160))[0])
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [("group", signal.SIGINT, 130), ("command", signal.SIGKILL, -9), ("worker", signal.SIGKILL, 1)],
)
def test_no_worker_outlives_a_run_and_resume_finishes_it(many, tmp_path, victim, number, status):
    stage = ["superpixel-gmm", many, "-o", f"{tmp_path}/"]
    process = subprocess.Popen(
        [*COMMAND, *stage, "-j", "2"], stderr=subprocess.PIPE, start_new_session=True
    )
    while len(workers := children_of(process)) < 2 or not (tmp_path / "05.png").exists():
        assert process.poll() is None
        time.sleep(0.01)
    os.kill({"group": -process.pid, "command": process.pid, "worker": workers[0]}[victim], number)
    message = process.communicate(timeout=60)[1]  # Ends only when the workers let go of the pipe.
    assert process.returncode == status and message.count(b"\n") == (victim == "worker")
    time.sleep(0.2)
    assert not any(map(is_running, workers)) and not (tmp_path / "tmseg-index.json").exists()
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.png")}
    run(*stage, "--resume")
    assert len(done) < 40 == len(list(tmp_path.glob("*.png")))
    assert done == {path: path.stat().st_mtime_ns for path in done}


def test_processes_give_the_bytes_of_one_thread(many):
    assert run("superpixel-gmm", many, "-j", 3) == run("superpixel-gmm", many, "-j", 1)


def test_closed_standard_streams(corpus, tmp_path):
    def without(number):
        return {"preexec_fn": lambda: os.close(number)}

    for number in (0, 1, 2):
        run("mask", corpus.topics, "-o", tmp_path / f"{number}.npz", **without(number))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    assert "standard input" in refused("mask", **without(0))
    assert "standard output" in refused("mask", corpus.topics, **without(1))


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
    racing = [subprocess.Popen(command, env=cold, stdout=subprocess.PIPE) for _ in range(2)]
    outputs = {process.communicate()[0] for process in racing}
    assert outputs == {run("mask", corpus.topics, env=cold)} and list(tmp_path.rglob("*.nbi"))
    for suffix in "nbc", "nbi":
        next(tmp_path.rglob(f"masks.mask_pass*.{suffix}")).write_bytes(b"")
        assert outputs == {run("mask", corpus.topics, env=cold)}


def test_a_kernel_is_recompiled_when_one_that_it_calls_changes(tmp_path):
    kernel = "from tmseg.core.compiler import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
    (tmp_path / "outer.py").write_text(kernel.format("from inner import inner", "outer", "inner()"))
    for value in ("1", "22"):
        (tmp_path / "inner.py").write_text(kernel.format("", "inner", value))
        command = [sys.executable, "-c", "import outer; print(outer.outer())"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == value


@pytest.mark.parametrize(
    ("flags", "cores"), [("", 8), (" -j4 --jobserver-auth=3,4", 2), ("s -j", 1)]
)
def test_make_jobs_share_the_cores(monkeypatch, flags, cores):
    from tmseg.parallel import available_cores

    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setenv("MAKEFLAGS", flags)
    assert available_cores() == cores
