"""Worker processes give the bytes that threads give. test_cluster.py has the same for Dask."""

import io
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from every_command import contents, every_command
from helpers import attempt, refused, run, save
from tmseg.core.commands import COMMANDS

# One process runs all the commands, and says how often each of them started workers.
SCRIPT = """
import json, os, sys
from tmseg.cli.main import execute
from tmseg.core.runtime import prepare_process
from tmseg.parallel import processes

prepare_process()
pool, started = processes.ProcessPoolExecutor, []
processes.ProcessPoolExecutor = lambda *given: started.append(arguments[0]) or pool(*given)
for arguments in json.loads(sys.argv[1]):
    assert execute(arguments) == 0, arguments
print(json.dumps(started))
"""


def test_every_command_gives_the_same_bytes_on_processes(corpus, on_threads, tmp_path):
    runs = every_command(corpus)
    names = {arguments[0] for arguments in runs}
    assert COMMANDS.keys() - names <= {"compare", "info", "paint"}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, json.dumps(runs)],
        cwd=tmp_path,
        env=os.environ | {"TMSEG_WORKERS": "processes"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert set(json.loads(done.stdout.splitlines()[-1])) == names
    assert contents(tmp_path) == on_threads


def test_an_unknown_kind_of_worker_is_refused(corpus, monkeypatch):
    monkeypatch.setenv("TMSEG_WORKERS", "fibres")
    assert "threads or processes" in refused("mask", corpus.topics, status=2)


def on_processes(*arguments):
    forced = os.environ | {"TMSEG_WORKERS": "processes"}
    return attempt(*arguments, "--jobs", 3, env=forced)


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """Many label maps that barely compress, as files and in one artifact."""
    folder, rng = tmp_path_factory.mktemp("noise"), np.random.default_rng(0)
    for number in range(150):
        save(folder / f"maps/{number:03}.png", rng.integers(0, 9, (90, 90), np.uint8))
    run("mask", folder / "maps", "--kind", "labels", "--iterations", 1, "-o", folder / "all.npz")
    return folder


def test_workers_read_one_artifact_at_once_and_the_zip_is_an_ordinary_one(noise):
    masking = "mask", noise / "all.npz", "--iterations", 1
    written = on_processes(*masking).stdout
    assert written == run(*masking, "--jobs", 1)
    plain = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(written)) as ours, zipfile.ZipFile(plain, "w") as copy:
        for each in ours.infolist():
            copy.writestr(zipfile.ZipInfo(each.filename), ours.read(each), each.compress_type, 1)
    assert plain.getvalue() == written


def test_damage_that_a_worker_finds_gets_the_same_line(noise, tmp_path):
    data = bytearray((noise / "all.npz").read_bytes())
    data[
        zipfile.ZipFile(noise / "all.npz").getinfo("images/100/labels.npy").header_offset + 99
    ] ^= 1
    (tmp_path / "bad.npz").write_bytes(data)
    masking = "mask", tmp_path / "bad.npz", "--iterations", 1, "-o", tmp_path / "out.npz"
    message, done = refused(*masking, "--jobs", 1), on_processes(*masking)
    assert "image 100: damaged" in message and not (tmp_path / "out.npz").exists()
    assert (done.returncode, done.stderr.decode()) == (1, message)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
def test_workers_read_whole_files_but_not_planes():
    script = """
import os
from tmseg.core.header import Header, Kind
from tmseg.core.records import Source, unchanged
from tmseg.parallel import Workers
from tmseg.stages.run import Run

for name in "image{}", "stack@z{}":
    keys = [name.format(number) for number in range(9)]
    source = Source("", Header(Kind.IMAGES), keys, lambda _: os.getpid())
    print(os.getpid() in Run(workers=Workers(2, processes=True)).each(unchanged, source, ""))
"""
    forced = os.environ | {"TMSEG_WORKERS": "processes"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=forced, text=True)
    assert printed.split() == ["False", "True"]
