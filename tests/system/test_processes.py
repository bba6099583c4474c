"""Worker processes give the bytes that threads give. test_cluster.py has the same for Dask."""

import json
import os
import subprocess
import sys

from every_command import contents, every_command
from helpers import refused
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
