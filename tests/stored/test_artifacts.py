"""The stored format, and artifacts that are damaged or hostile."""

import io
import json
import struct
import zipfile

import numpy as np
import pytest
from PIL import Image

import tmseg
from helpers import ROOT, arrays, refused, run
from tmseg.io.masks import berkeley

# Written by format version 1 from one 24x30 synthetic image. Never regenerate them.
STORED = ROOT / "tests/artifacts/v1"
# The same for format versions 2 to 4.
LATER = SECOND, THIRD, FOURTH = [ROOT / f"tests/artifacts/v{version}" for version in (2, 3, 4)]
KINDS = sorted(path.stem for path in STORED.glob("*.npz"))


def rewritten(path, target, change):
    with np.load(path) as archive:
        members = dict(archive)
    manifest = json.loads(members.pop("manifest").item())
    change(members, manifest)
    np.savez(target, **members, manifest=np.array(json.dumps(manifest).encode()))
    return target


def read_all(path):
    source = tmseg.open_artifact(path)
    return source.shared, [source.load(key).arrays for key in source.keys]


@pytest.mark.parametrize("kind", KINDS)
def test_stored_artifacts_open_whole_and_can_be_drawn(kind, tmp_path):
    shared, records = read_all(STORED / f"{kind}.npz")
    ours = shared | {f"images/tiny/{n}": a for record in records for n, a in record.items()}
    with np.load(STORED / f"{kind}.npz") as plain:
        assert set(plain) == {*ours, "manifest"}
        assert all(np.array_equal(plain[name], array) for name, array in ours.items())
    assert f"kind: {kind}" in run("info", STORED / f"{kind}.npz").decode()
    run("render", STORED / f"{kind}.npz", "--images", STORED / "tiny.png", "-o", tmp_path / "x.png")


def test_stored_models_still_give_their_stored_results(tmp_path):
    image, out = STORED / "tiny.png", tmp_path / "out.npz"
    run("quantize", image, "--codebook", STORED / "codebook.npz", "-o", out)
    assert np.array_equal(
        arrays(out, "words")["tiny"], arrays(STORED / "words.npz", "words")["tiny"]
    )
    run("infer", STORED / "words.npz", "--model", STORED / "topics.npz", "-o", out)
    assert (arrays(out)["tiny"] == arrays(STORED / "topics.npz")["tiny"]).mean() > 0.8
    run("maxent-predict", image, "--model", STORED / "maxent.npz", "-o", out)
    stored = arrays(STORED / "boundaries.npz", "strength")["tiny"]
    assert np.abs(arrays(out, "strength")["tiny"] - stored.astype(int)).mean() < 300
    run("mask", STORED / "labels", "--iterations", 0, "-o", out)
    assert np.array_equal(arrays(out)["tiny"], arrays(STORED / "labels.npz")["tiny"])


@pytest.mark.parametrize(
    "path",
    [path for folder in LATER for path in sorted(folder.glob("*.npz"))],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_later_versions_open_whole(path):
    shared, records = read_all(path)
    with np.load(path) as plain:
        assert len(plain) == len(shared) + sum(map(len, records)) + 1


@pytest.mark.parametrize(
    "result",
    [path for folder in LATER for path in sorted(folder.glob("results/*.png"))],
    ids=lambda path: f"{path.parents[1].name}-{path.stem}",
)
def test_later_models_give_their_stored_labels(result, request):
    if result.stem in ("classes", "strokes", "token-topics"):
        request.getfixturevalue("needs_network")
    folder = result.parents[1]
    image = "discs.png" if result == FOURTH / "results/objects.png" else "tiny.png"
    labels = tmseg.load(folder / f"{result.stem}.npz").predict(folder / image)
    assert (labels == np.array(Image.open(result))).mean() > 0.95


@pytest.mark.parametrize("folder", LATER, ids=lambda folder: folder.name)
def test_later_folders_and_scores_still_serve(folder):
    truth, baseline = folder / "truth.png", folder / "scores.json"
    assert tmseg.evaluate(folder / "labels", truth, baseline=baseline).scores["miou"] > 0.9


@pytest.mark.parametrize("name", ["bodies.npz", "bodies.tif"])
def test_a_stored_stack_keeps_its_objects_and_units(name):
    rows = tmseg.measure(THIRD / name, per="region")
    assert [(row["unit"], row["volume"]) for row in rows] == [("um", 699), ("um", 1003)]


def test_broken_streams(corpus):
    whole = corpus.words.read_bytes()
    assert "cut short" in refused("fit-lda", stdin=whole[:-30])
    assert "joined" in refused("fit-lda", stdin=whole + whole)
    assert "joined" in refused("fit-lda", stdin=whole + whole[:99])
    foreign = io.BytesIO()
    np.savez(foreign, x=np.zeros(3))
    assert "not made by tmseg" in refused("fit-lda", stdin=foreign.getvalue())


def escaping(members, manifest):
    manifest["keys"][0] = "../escape"


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        (lambda members, manifest: manifest.update(version=99), "upgrade tmseg"),
        (lambda members, manifest: members.update(centres=np.array([{}])), "pickled"),
        (lambda members, manifest: members["images/b/words"].fill(12), "out of range"),
        (lambda members, manifest: members["images/b/words"].fill(-1), "out of range"),
        (lambda members, manifest: members.pop("images/b/words"), "missing"),
        (lambda members, manifest: manifest["images"]["a"].update(patch=5), "wrong shape"),
        (lambda members, manifest: manifest["images"]["a"].update(size=[10**5] * 2), "limit"),
        (lambda members, manifest: members.update({"images/a/merges": [9]}), "holds arrays"),
        (escaping, "cannot be an image's key"),
    ],
)
def test_altered_artifacts(corpus, tmp_path, change, hint):
    path = rewritten(corpus.words, tmp_path / "bad.npz", change)
    message = refused("fit-slda", path, "-o", f"{tmp_path}/out/")
    assert hint in message and "bad.npz" in message and list(tmp_path.iterdir()) == [path]


def test_a_hierarchy_with_a_cycle(tmp_path):
    path = rewritten(
        STORED / "hierarchy.npz",
        tmp_path / "bad.npz",
        lambda members, _: members["images/tiny/merges"].fill(10**6),
    )
    assert "made later" in refused("regions", path, "--count", 2)


def test_a_member_past_the_limit_is_not_unpacked(corpus):
    data = bytearray(corpus.words.read_bytes())
    entry = zipfile.ZipFile(corpus.words).start_dir
    data[entry + 24 : entry + 28] = struct.pack("<I", 3 << 30)
    assert "limit" in refused("info", stdin=bytes(data))


@pytest.mark.parametrize("kind", KINDS)
def test_flipped_bytes_are_refused_or_harmless(kind, tmp_path):
    rng, original = np.random.default_rng(0), STORED / f"{kind}.npz"
    refusals = 0
    for _ in range(150):
        data = bytearray(original.read_bytes())
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        (tmp_path / "x.npz").write_bytes(data)
        try:
            np.testing.assert_equal(read_all(tmp_path / "x.npz"), read_all(original))
        except tmseg.DataError:
            refusals += 1
    assert refusals > 75


@pytest.mark.parametrize("kind", KINDS)
def test_any_manifest_value_is_read_or_refused(kind, tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    junk = [None, -1, 0, 2.5, 10**30, "", "x", [], [1], {}, True]

    def spoil(_, node):
        while True:
            at = (
                rng.choice(list(node)).item() if isinstance(node, dict) else rng.integers(len(node))
            )
            if not (isinstance(node[at], dict | list) and node[at] and rng.random() < 0.8):
                node[at] = junk[rng.integers(len(junk))]
                return
            node = node[at]

    for _ in range(150):
        try:
            read_all(rewritten(STORED / f"{kind}.npz", tmp_path / "x.npz", spoil))
            outcomes.add("read")
        except tmseg.DataError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


SEG = b"format ascii cr\nwidth 4\nheight 2\ndata\n0 0 0 3\n0 1 0 1\n1 1 2 3\n"


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        (b"1 1 2 3\n", b"", "cut short"),
        (b"1 1 2 3", b"1 1 2 4", "line 7 lies outside"),
        (b"1 1 2 3", b"1 1 1 3", "overlaps"),
        (b"1 1 2 3", b"1 1 2", "four numbers"),
        (b"width 4", b"width 4000000000", "out of range"),
        (b"height 2\n", b"", "'height' is missing"),
    ],
)
def test_a_malformed_seg(corpus, tmp_path, old, new, hint):
    (tmp_path / "a.seg").write_bytes(SEG.replace(old, new))
    assert hint in refused("evaluate", corpus.truth / "a.png", "--truth", tmp_path)


def test_a_mutated_seg_is_whole_or_refused():
    rng = np.random.default_rng(0)
    assert berkeley.read_seg(SEG, "x").tolist() == [[0, 0, 0, 0], [0, 0, 1, 1]]
    for _ in range(1000):
        data = bytearray(SEG)
        data[rng.integers(len(data))] = rng.choice(list(b"019- \n\xff"))
        try:
            assert berkeley.read_seg(bytes(data), "x").min() >= 0
        except tmseg.DataError as error:
            assert str(error).startswith("x: ")
