"""Every per-image stage on a real Dask cluster on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from importlib import import_module
from types import SimpleNamespace

import pytest

from every_command import contents, every_command
from helpers import COMMAND, painted, refused, run, save
from tmseg.core.commands import command_named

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


def test_each_command_gives_the_local_bytes(corpus, cluster, on_threads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in every_command(corpus):
        if "scheduler" not in command_named(arguments[0]).options:
            run(*arguments)
            continue
        before = executed(cluster)
        run(*arguments, "--scheduler", cluster.address)
        assert sum(executed(cluster).values()) >= sum(before.values()) + 4, arguments
    assert contents(tmp_path, without="elsewhere") == on_threads
    # The workers are somebody else's processes, so their own limits come back after each task.
    threads = cluster.client.run(lambda: import_module("cv2").getNumThreads())
    assert set(threads.values()) == {2}


def under_way(cluster, tmp_path, output):
    """A stage, and its process once both workers have done some of it."""
    for seed in range(40):
        save(tmp_path / f"in/{seed}.png", painted(seed, (160, 160))[0])
    stage = ["superpixel-gmm", tmp_path / "in"]
    process = subprocess.Popen(
        [*COMMAND, *stage, "--scheduler", cluster.address, "-o", output], stderr=subprocess.PIPE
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
def test_a_dead_cluster_gets_one_line_and_resume_finishes(cluster, tmp_path, monkeypatch, victim):
    monkeypatch.setenv("TMSEG_WORKER_WAIT", "3")
    out = f"{tmp_path}/out/"
    stage, process = under_way(cluster, tmp_path, out)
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


def test_a_cluster_that_starts_workers_on_demand(corpus):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=0, protocol="tcp", processes=False, **local) as idle:
        idle.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        masking = "mask", corpus.topics
        assert run(*masking, "--scheduler", idle.scheduler_address) == run(*masking)


def test_workers_take_the_commands_limit_of_pixels(corpus, cluster):
    cluster.client.run(lambda: setattr(import_module("PIL.Image"), "MAX_IMAGE_PIXELS", 100))
    stage = "describe", corpus.images
    assert run(*stage, "--scheduler", cluster.address) == run(*stage)


def test_an_unreachable_scheduler(corpus):
    address = f"tcp://127.0.0.1:{free_port()}"
    assert f"{address}: no Dask scheduler" in refused("mask", corpus.topics, "--scheduler", address)
