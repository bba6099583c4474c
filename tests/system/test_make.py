"""`make msrc` on a miniature of MSRC, and `make data` against a loopback server."""

import http.server
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import download
from helpers import ROOT, painted, run, save


def test_make_redoes_only_what_changed(tmp_path):
    msrc, venv = tmp_path / "my data", Path(sys.prefix)
    for seed in range(3):
        image, labels = painted(seed, (96, 120))
        save(msrc / f"Images/{seed}.bmp", image)
        save(msrc / f"GroundTruth/{seed}_GT.bmp", np.uint8(128 * np.eye(3))[labels])
    (tmp_path / "list.txt").write_text("0\n1\n2\n")
    config = Path(shutil.copy(ROOT / "configs/topic-masks.toml", tmp_path))
    variables = {"MSRC": msrc, "OUT": tmp_path / "out", "LIST": tmp_path / "list.txt", "SEEDS": 0}
    variables |= {"TOPIC_CONFIG": config, "VENV": venv, "PYTHON": sys.executable}
    command = [
        "make",
        "-j3",
        "-o",
        venv / ".installed",
        "msrc",
        *(f"{k}={v}" for k, v in variables.items()),
    ]
    outside_make = {name: v for name, v in os.environ.items() if not name.startswith("MAKE")}

    def make(*more):
        done = subprocess.run([*command, *more], cwd=ROOT, env=outside_make, capture_output=True)
        return done.returncode, done.stdout.decode()

    status, first = make()
    assert status == 0 and "fit-slda" in first and "| slda+C" in first
    assert make() == (0, first[first.index("|  ") :])
    config.write_text(config.read_text().replace("proportion = 0.3", "proportion = 0.2"))
    status, third = make()
    assert status == 0 and "tmseg mask" in third and "fit-" not in third and "codebook" not in third
    assert make("C_MASK_SLDA=--size 4")[0] != 0
    status, mended = make()
    assert status == 0 and mended.count("tmseg mask") == 1


def test_the_recipe_for_resuming_follows_new_images_and_a_new_model(corpus, tmp_path):
    (recipe,) = re.findall(r"```make\n(.*?)```", (ROOT / "docs/files.md").read_text(), re.S)
    (tmp_path / "Makefile").write_text(recipe.replace("\ttmseg", f"\t{sys.executable} -m tmseg"))
    shutil.copytree(corpus.images, tmp_path / "photos")

    def made():
        done = subprocess.run(["make"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return {path.stem: path.stat().st_mtime_ns for path in tmp_path.glob("labels/*.png")}

    shutil.copy(corpus.topics, tmp_path / "model.npz")
    first = made()
    (tmp_path / "photos/d.png").rename(tmp_path / "photos/e.png")
    second = made()
    assert set(second) == set("abce") and all(second[key] == first[key] for key in "abc")
    run("fit-lda", corpus.words, "--topics", 2, "--iterations", 5, "-o", tmp_path / "model.npz")
    third = made()
    assert set(third) == set(second) and all(third[key] > second[key] for key in third)


@pytest.fixture
def served():
    """A table of paths to (body, declared length), and the address that serves it."""
    files = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in files:
                return self.send_error(404)
            body, length = files[self.path]
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield files, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_download_is_whole_or_absent(served, tmp_path, capsys, monkeypatch, kind):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    save(tmp_path / "source/Set/Images/a.png", painted(0)[0])
    archive = Path(shutil.make_archive(tmp_path / "set", kind, tmp_path / "source"))
    (files, address), body, folder = served, archive.read_bytes(), tmp_path / "data"
    sets = (download.Dataset(f"{address}/{archive.name}", "Set", "Images", "Research only."),)
    for broken in (None, (body[:9000], len(body)), (body[:9000], 9000), (b"<html>", 6)):
        files |= {f"/{archive.name}": broken} if broken else {}
        assert download.main(folder, sets) == 1 and not list(folder.iterdir())
    files[f"/{archive.name}"] = body, len(body)
    assert download.main(folder, sets) == 0 and "Research only." in capsys.readouterr().out
    assert [path.name for path in folder.rglob("*")] == ["Set", "Images", "a.png"]
    files.clear()
    assert download.main(folder, sets) == 0
