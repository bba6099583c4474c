"""No output replaces a user's file, and a rerun replaces tmseg's own."""

import io
import json
import shutil
import zipfile

import numpy as np
import pytest
import tifffile

from helpers import ROOT, painted, refused, run, save
from tmseg.core.errors import DataError
from tmseg.io.output.files import Inputs, write_file

COMMANDS = {
    "areas.csv": "measure masks -o",
    "regions.csv": "measure masks --per region --images photos -o",
    "scores.csv": "evaluate masks --truth masks -o",
    "scores.json": "evaluate masks --truth masks -o",
    "report.html": "render masks --images photos -o",
    "coco.json": "export masks --format coco -o",
    **{f"table.{end}": "compare a.json b.json -o" for end in ("tex", "md", "txt", "csv", "json")},
    **{f"plot.{end}": "compare a.json --plot" for end in ("pdf", "svg")},
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replacing")
    for seed in range(2):
        image, labels = painted(seed, (24, 30))
        save(folder / f"photos/{seed}.png", image)
        save(folder / f"masks/{seed}.png", labels)
        save(folder / f"other/{seed}.png", np.roll(labels, 3, 1))
    for name, labels in (("a.json", "masks"), ("b.json", "other")):
        run("evaluate", labels, "--truth", "masks", "--boundary-scores=yes", "-o", name, cwd=folder)
    return folder


@pytest.mark.parametrize("name", COMMANDS)
def test_only_an_empty_file_or_our_unedited_output_is_replaced(inputs, tmp_path, name):
    path, moved = tmp_path / name, tmp_path / f"moved-{name}"
    command = COMMANDS[name].split()
    path.touch()
    run(*command, path, cwd=inputs)
    ours = path.read_bytes()
    moved.write_bytes(ours)
    run(*command, moved, cwd=inputs)
    assert moved.read_bytes() == ours
    digit = ours.rindex(b"1", 0, -80)
    for theirs in (b'{"my": "work"}\n', ours[:digit] + b"2" + ours[digit + 1 :]):
        path.write_bytes(theirs)
        assert name in refused(*command, path, cwd=inputs)
        assert path.read_bytes() == theirs
    for number, theirs in enumerate((b"My paper\n" + ours, ours + b"My notes\n")):
        (pasted := tmp_path / f"{number}-{name}").write_bytes(theirs)
        refused(*command, pasted, cwd=inputs)
        assert pasted.read_bytes() == theirs


def test_the_benchmarks_own_files_are_kept(inputs, tmp_path):
    command = "evaluate", "masks", "--truth", "masks", "--boundary-scores=yes", "--official"
    run(*command, tmp_path / "ours", cwd=inputs)
    run(*command, tmp_path / "ours", cwd=inputs)
    (theirs := tmp_path / "eval_cover_th.txt").write_text("         1   0.620023\n")
    assert theirs.name in refused(*command, tmp_path, cwd=inputs)
    assert not (tmp_path / "eval_bdry.txt").exists()


def test_a_stored_score_file_is_ours(inputs, tmp_path):
    path = shutil.copy(ROOT / "tests/artifacts/v2/scores.json", tmp_path)
    run("evaluate", "masks", "--truth", "masks", "-o", path, cwd=inputs)


def _tiff():
    tifffile.imwrite(buffer := io.BytesIO(), np.eye(4, dtype="u1"))
    return buffer.getvalue()


def _zip():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.roi", "outline")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "reopen"),
    [
        ("x.tif", _tiff(), lambda path: tifffile.imread(path).trace() == 4),
        ("x.zip", _zip(), lambda path: zipfile.ZipFile(path).read("a.roi") == b"outline"),
        ("x.geojson", b'{"type": "x"}\n', lambda path: json.loads(path.read_text())["type"]),
    ],
    ids=["tiff", "zip", "geojson"],
)
def test_a_sealed_file_opens_and_tells_its_kind(tmp_path, name, content, reopen):
    path = tmp_path / name
    write_file(tmp_path / f"first-{name}", content, Inputs(), "labels")
    (tmp_path / f"first-{name}").rename(path)
    assert reopen(path)
    write_file(path, content, Inputs(), "labels")
    with pytest.raises(DataError, match="another kind"):
        write_file(path, content, Inputs(), "boundaries")
    path.write_bytes(b"?" + path.read_bytes()[1:])
    with pytest.raises(DataError, match="edited"):
        write_file(path, content, Inputs(), "labels")


@pytest.mark.parametrize(
    "name", ["classes", "codebook", "maxent", "mixtures", "relabelled", "topics"]
)
def test_labels_never_replace_a_model(inputs, tmp_path, name):
    stored = ROOT / f"tests/artifacts/v2/{name}.npz"
    path = shutil.copyfile(stored, tmp_path / "model.npz")
    assert "model" in refused("mask", inputs / "masks", "-o", path)
    assert path.read_bytes() == stored.read_bytes()


def test_arrays_that_the_user_saved_are_kept(inputs, tmp_path):
    command = "mask", inputs / "masks", "-o", (path := tmp_path / "x.npz")
    run(*command)
    run(*command)
    np.savez(path, **dict(np.load(path)))
    assert "edited" in refused(*command)
    path.write_text("not even a zip")
    assert "did not write" in refused(*command)
