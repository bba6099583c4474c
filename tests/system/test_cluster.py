"""Every per-image stage on a real Dask cluster on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from helpers import COMMAND, painted, refused, run, save

distributed = pytest.importorskip("distributed", reason="the extra 'cluster' is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def cluster(tmp_path):
    port = free_port()
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", *local]
    # In another folder, as on another machine: workers must not need the input files.
    (tmp_path / "elsewhere").mkdir()
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments],
            cwd=tmp_path / "elsewhere",
            env=os.environ | {"OPENCV_FOR_THREADS_NUM": "2"},
            stderr=subprocess.DEVNULL,
        )
        for arguments in (["scheduler", "--port", str(port), *local], worker, worker)
    ]
    try:
        with distributed.Client(address, timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
            yield SimpleNamespace(
                address=address, client=client, workers=processes[1:], scheduler=processes[0]
            )
    finally:
        for process in processes:
            process.kill()
            process.wait()


def executed(cluster):
    return cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_each_stage_gives_the_local_bytes(corpus, cluster):
    boundaries = run("maxent-predict", corpus.images)
    for stage in (
        ["describe", "images"],
        ["quantize", "images", "--codebook", corpus.codebook],
        ["infer", corpus.words, "--model", corpus.topics],
        ["mask", "truth", "--auto"],
        ["refine", corpus.topics, "--images", "images"],
        ["superpixel-gmm", "images"],
        ["maxent-predict", "images"],
        ["regions"],
        ["segment", "images", "--model", corpus.topics],
        ["learn", "images", "--truth", "truth", "--features", "texture", "--tokens", 100],
        ["evaluate", "--truth", "truth", "--json"],
    ):
        where, before = {"stdin": boundaries, "cwd": corpus.images.parent}, executed(cluster)
        assert run(*stage, "--scheduler", cluster.address, **where) == run(*stage, **where), stage
        assert sum(executed(cluster).values()) >= sum(before.values()) + 4
    # The workers are somebody else's processes, so their own limits come back after each task.
    threads = cluster.client.run(lambda: sys.modules["cv2"].getNumThreads())
    assert set(threads.values()) == {2}


def under_way(cluster, tmp_path, output, command=COMMAND):
    """A stage, and its process once both workers have done some of it."""
    for seed in range(40):
        save(tmp_path / f"in/{seed}.png", painted(seed, (160, 160))[0])
    stage = ["superpixel-gmm", tmp_path / "in"]
    process = subprocess.Popen(
        [*command, *stage, "--scheduler", cluster.address, "-o", output], stderr=subprocess.PIPE
    )
    while min(executed(cluster).values()) < 4:
        assert process.poll() is None
        time.sleep(0.05)
    return stage, process


def test_a_killed_worker_changes_nothing(cluster, tmp_path):
    stage, process = under_way(cluster, tmp_path, tmp_path / "out.npz")
    os.kill(cluster.workers[0].pid, signal.SIGKILL)
    assert process.poll() is None
    assert process.wait(300) == 0 and (tmp_path / "out.npz").read_bytes() == run(*stage)


@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_dead_cluster_gets_one_line_and_resume_finishes(cluster, tmp_path, victim):
    impatient = (
        "import tmseg.parallel.cluster as c, tmseg.cli.main as m; c.WORKER_SECONDS = 3; m.main()"
    )
    out = f"{tmp_path}/out/"
    stage, process = under_way(cluster, tmp_path, out, [sys.executable, "-c", impatient])
    cluster.client.close()
    for each in cluster.workers if victim == "worker" else [cluster.scheduler]:
        each.kill()
    message = process.communicate(timeout=120)[1].decode()
    assert process.returncode == 1 and message.count("\n") == 1, message
    assert f"{victim} is gone" in message
    run(*stage, "-o", out, "--resume")
    assert len(list((tmp_path / "out").glob("*.png"))) == 40


def test_a_folder_of_weights_reaches_the_workers(corpus, cluster, tmp_path, needs_network):
    from tmseg.features.backbones.dinov2.hub import locate

    (tmp_path / "weights").mkdir()
    for path in locate(needs_network.weights):
        (tmp_path / "weights" / path.name).symlink_to(path)
    # The workers run in another folder, where this relative name leads nowhere.
    stage = "describe", corpus.images, "--features", "dinov2", "--weights", "weights"
    assert run(*stage, "--scheduler", cluster.address, cwd=tmp_path) == run(*stage, cwd=tmp_path)


def test_workers_with_another_tmseg_or_none(corpus, cluster):
    masking = "mask", corpus.topics, "--scheduler", cluster.address
    cluster.client.run(lambda: setattr(__import__("tmseg"), "__version__", "0.0.9"))
    assert "has tmseg 0.0.9" in refused(*masking)
    cluster.client.run(lambda: sys.modules.update(tmseg=None))
    assert "tmseg is not installed" in refused(*masking)


def test_an_unreachable_scheduler(corpus):
    address = f"tcp://127.0.0.1:{free_port()}"
    assert f"{address}: no Dask scheduler" in refused("mask", corpus.topics, "--scheduler", address)
