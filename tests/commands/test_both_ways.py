"""Each everyday job gives one result, as a command and as a Python call."""

import csv
import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tmseg
from every_command import contents
from helpers import attempt, refused, run, same, scores
from tmseg.core.commands import GROUPS

TOPICS = {"features": "texture", "topics": 3, "words": 12, "refine": "images"}
JOBS = {
    "segment": ("photos", TOPICS | {"output": "out/labels/"}),
    "learn": (
        "photos",
        {"truth": "truth", "features": "texture", "steps": 5, "output": "out/model.npz"},
    ),
    "relabel": (
        "truth",
        {"names": "names.txt", "map": "0=blue,1=blue,2=red", "output": "out/named/"},
    ),
    "objects": ("truth", {"min_area": 5, "output": "out/objects.npz"}),
    "render": ("truth", {"images": "photos", "output": "out/sheet.png"}),
    "export": ("truth", {"images": "photos", "format": "coco", "output": "out/coco.json"}),
    "measure": ("truth", {"images": "photos", "per": "region", "output": "out/regions.csv"}),
    "sample": ("truth", {"count": 2, "output": "out/sample.csv"}),
    "evaluate": ("truth", {"truth": "truth", "names": "names.txt", "output": "out/scores.json"}),
    "compare": (["a.json", "a.json"], {"format": "markdown", "output": "out/table.md"}),
}


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def pictures(folder):
    return {path.stem: np.array(Image.open(path)) for path in sorted(Path(folder).glob("*.png"))}


@pytest.fixture(autouse=True)
def files(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(corpus.images, "photos")
    shutil.copytree(corpus.truth, "truth")
    Path("names.txt").write_text("red\ngreen\nblue\n")


def test_every_everyday_command_is_compared():
    assert GROUPS["Everyday jobs"].keys() - JOBS.keys() <= {"info", "paint"}


@pytest.mark.parametrize("name", JOBS)
def test_both_write_the_same_bytes(name):
    first, options = JOBS[name]
    if name == "compare":
        run("evaluate", "truth", "--truth", "truth", "--names", "names.txt", "-o", "a.json")
    run(name, *np.ravel(first), *flags(options))
    expected = contents(Path("out").rename("command"))
    getattr(tmseg, name)(first, **options)
    assert expected and contents(Path("out")) == expected


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize(
    "config", ["[segmnet]\ncount = 3", "[segment]\ncuont = 3", "[mask]\nsize = 3.5", "jobs = 2"]
)
def test_both_refuse_a_faulty_config_in_the_same_words(name, config):
    first, options = JOBS[name]
    Path("run.toml").write_text(config)
    message = refused(name, *np.ravel(first), *flags(options), "--config", "run.toml", status=2)
    with pytest.raises(tmseg.SettingError) as raised:
        getattr(tmseg, name)(first, **options, config="run.toml")
    assert message == f"tmseg: {raised.value.message}\n"


def test_results_in_memory_chain_as_their_files_do():
    run("segment", "photos", *flags(TOPICS), "-o", "labels/")
    labels = tmseg.segment(pictures("photos"), **TOPICS)
    assert same(labels, pictures("labels"))
    # Topics are matched to the classes, whichever id each has.
    scored = tmseg.evaluate(labels, "truth", names="names.txt")
    assert scored.scores == scores("labels", "--truth", "truth", "--names", "names.txt")["scores"]
    assert scored.scores["miou"] > 0.9
    run("relabel", "labels", "--map", "0=sky,1=sea,2=sea", "-o", "named/")
    named = tmseg.relabel(labels, map={0: "sky", 1: "sea", 2: "sea"})
    assert same(named, pictures("named"))
    run("objects", "named", "--keep", "sea", "-o", "objects/")
    assert same(tmseg.objects(named, keep="sea"), pictures("objects"))
    printed = csv.DictReader(run("measure", "named").decode().splitlines())
    rows = [(row["image"], row["name"], int(row["pixels"])) for row in printed]
    assert [(row["image"], row["name"], row["pixels"]) for row in tmseg.measure(named)] == rows
    Path("a.json").write_text(scored.json())
    compared = json.loads(run("compare", "a.json", "--json"))
    assert tmseg.compare({"a.json": scored})["runs"] == compared["runs"]


def test_an_edited_result_keeps_the_meaning_of_its_ids():
    labels, truth = tmseg.segment("photos/a.png", **TOPICS), pictures("truth")["a"]
    edited = labels.copy()
    edited[...] = (labels + 1) % 3
    assert tmseg.evaluate(edited, truth, names="names.txt").scores["miou"] > 0.9
    assert type(labels + 1) is np.ndarray and isinstance(labels.max(), np.integer)


def test_a_skipped_file_is_named_in_the_log(caplog):
    Path("photos/broken.png").write_text("no picture")
    with caplog.at_level(logging.WARNING, "tmseg"):
        labels = tmseg.segment("photos", method="gmm", classes=2, skip_bad=True)
    assert list(labels) == list("abcd") and "broken.png" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("segment photos --method gmm --weights w", "--weights does not apply"),
        ("segment photos --features texture --device cuda", "--device is for DINOv2"),
        ("segment photos --features texture --refine none --count 3", "needs --refine regions"),
        ("segment photos --features texture --scale 2", "--scale does not apply"),
        ("segment photos --model local --topics 3", "does not go with"),
        ("segment photos --model local --probabilities p/", "does not apply to a maxent model"),
        ("describe photos --weights w", "--weights is for DINOv2"),
        ("fit-lda words.npz --passes 3", "needs --engine gensim"),
        ("fit-slda words.npz --anchor 3", "needs --init adjacency"),
        ("mask truth --method frequency --proportion 0.5", "needs --method connection"),
        ("refine truth --regions truth --radius 3", "does not go with"),
        ("superpixel-gmm photos --no-connected --merge 0.2", "needs --connected"),
        ("superpixel-gmm photos --mixture variational --penalty 2", "needs --mixture em"),
        ("maxent-predict photos --device cuda", "--device is for DINOv2"),
        ("measure truth --bands 2", "needs --images"),
        ("render truth --truth-void 0 -o x.html", "needs --truth"),
    ],
)
def test_an_option_that_cannot_act_is_refused(arguments, cause):
    assert cause in refused(*arguments.split(), status=2)


def test_a_config_may_hold_options_for_other_runs():
    Path("run.toml").write_text("[mask]\nproportion = 0.5\nresume = true")
    assert not attempt("mask", "truth", "--method", "frequency", "--config", "run.toml").returncode
