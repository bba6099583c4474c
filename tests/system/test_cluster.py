"""Every per-image stage on a real Dask cluster on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

from every_command import contents, every_command
from helpers import COLOURS, COMMAND, painted, refused, run, save
from tmseg.core.commands import command_named
from tmseg.segmenters import applying, classes

distributed = pytest.importorskip("distributed", reason="the extra 'cluster' is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def started(folder):
    """A scheduler and two workers, each a process of its own."""
    port = free_port()
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", *local]
    # In another folder, as on another machine: workers must not need the input files.
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments],
            cwd=folder,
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


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """For the tests that leave it as they found it."""
    with started(tmp_path_factory.mktemp("elsewhere")) as shared:
        yield shared


@pytest.fixture
def own_cluster(tmp_path_factory):
    """For a test that damages it."""
    with started(tmp_path_factory.mktemp("elsewhere")) as own:
        yield own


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
    assert contents(tmp_path) == on_threads
    # The workers are somebody else's processes, so their own limits come back after each task.
    threads = cluster.client.run(lambda: import_module("cv2").getNumThreads())
    assert set(threads.values()) == {2}


@pytest.mark.parametrize("way", ["--objects", "--model=model.npz"])
def test_windows_and_stacks_give_the_local_bytes(corpus, cluster, tmp_path, monkeypatch, way):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(applying, "_ALWAYS_WHOLE", 100_000)
    monkeypatch.setattr(classes, "_WINDOW_FLOATS", 1)
    if "model" in way:
        quick = "--features", "texture", "--steps", 5
        run("learn", corpus.images, "--truth", corpus.truth, *quick, "-o", "model.npz")
    y, x = np.indices((90, 2800))
    discs = np.where(np.hypot(y % 40 - 20, x % 40 - 20)[..., None] < 12, COLOURS[3], COLOURS[2])
    image = np.uint8(discs + np.random.default_rng(0).integers(20, size=discs.shape))
    save(tmp_path / "large/a.png", image)
    (tmp_path / "stacks").mkdir()
    for name, left in ("a", 0), ("b", 17):
        planes = np.stack([image[:80, left + z :][:, :80] for z in range(3)])
        tifffile.imwrite(f"stacks/{name}.tif", planes, photometric="rgb", metadata={"axes": "ZYXS"})
    # Two of the tasks only greet the cluster and send it the model.
    for folder, parts in ("large", 2), ("stacks", 6):
        before, remote = sum(executed(cluster).values()), ["--scheduler", cluster.address]
        assert run("segment", folder, way, *remote) == run("segment", folder, way)
        assert sum(executed(cluster).values()) >= before + 2 + parts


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


def test_a_killed_worker_changes_nothing(own_cluster, tmp_path):
    stage, process = under_way(own_cluster, tmp_path, tmp_path / "out.npz")
    os.kill(own_cluster.workers[0].pid, signal.SIGKILL)
    assert process.poll() is None
    assert process.wait(300) == 0 and (tmp_path / "out.npz").read_bytes() == run(*stage)


@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_dead_cluster_gets_one_line_and_resume_finishes(
    own_cluster, tmp_path, monkeypatch, victim
):
    monkeypatch.setenv("TMSEG_WORKER_WAIT", "3")
    out = f"{tmp_path}/out/"
    stage, process = under_way(own_cluster, tmp_path, out)
    own_cluster.client.close()
    for each in own_cluster.workers if victim == "worker" else [own_cluster.scheduler]:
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


def test_workers_with_another_tmseg_or_none(corpus, own_cluster):
    masking = "mask", corpus.topics, "--scheduler", own_cluster.address
    own_cluster.client.run(lambda: setattr(__import__("tmseg"), "__version__", "0.0.9"))
    assert "has tmseg 0.0.9" in refused(*masking)
    own_cluster.client.run(lambda: sys.modules.update(tmseg=None))
    assert "tmseg is not installed" in refused(*masking)


def test_a_cluster_that_starts_workers_on_demand(corpus):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=0, protocol="tcp", processes=False, **local) as idle:
        idle.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        masking = "mask", corpus.topics
        assert run(*masking, "--scheduler", idle.scheduler_address) == run(*masking)


def test_workers_take_the_commands_limit_of_pixels(corpus, cluster):
    # Each task sets the limit anew, so later tests are not affected.
    cluster.client.run(lambda: setattr(import_module("PIL.Image"), "MAX_IMAGE_PIXELS", 100))
    stage = "describe", corpus.images
    assert run(*stage, "--scheduler", cluster.address) == run(*stage)


def test_an_unreachable_scheduler(corpus):
    address = f"tcp://127.0.0.1:{free_port()}"
    assert f"{address}: no Dask scheduler" in refused("mask", corpus.topics, "--scheduler", address)
