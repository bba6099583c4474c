"""`compare`: the intervals, the refusals, the tables and the figure."""

import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import ndimage

import tmseg
from helpers import blobs, refused, run
from tmseg.cli.main import cli
from tmseg.metrics import bootstrap
from tmseg.metrics.comparison import Entry, compare
from tmseg.report.score_outputs import read_entry

TRUTH = {key: blobs(np.random.default_rng(seed), (48, 64), 4) for seed, key in enumerate("abcdef")}
CURVE = "0.9 0.5 0.642857\n0.8 0.8 0.8\n0.4 0.9 0.553846\n"


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 150)


def shifted(pixels):
    return {key: np.roll(labels, pixels, axis=1) for key, labels in TRUTH.items()}


def soft(pixels):
    lines = {key: tmseg.label_boundaries(labels) * 1.0 for key, labels in shifted(pixels).items()}
    return {key: ndimage.gaussian_filter(line, 1) for key, line in lines.items()}


def evaluated(maps, truth, **options):
    first = next(iter(maps.values() if isinstance(maps, dict) else maps))
    few = {"thresholds": 9} if first.dtype.kind == "f" else {}
    return tmseg.evaluate(maps, truth, **few | options)


def stored(path, labels, truth=TRUTH, **options):
    path.write_text(evaluated(labels, truth, **options).json())
    return path


def as_of_release_1(path):
    document = json.loads(path.read_text())
    old = ("thresholds", "tolerance", "nms", "boundary_scores")
    document["settings"] = {name: document["settings"][name] for name in old}
    del document["counts"], document["truth_as_stored"]
    path.write_text(json.dumps(document))
    return path


def printed(*arguments):
    done = CliRunner().invoke(cli, ["compare", *map(str, arguments)], catch_exceptions=False)
    return done.stdout


def pooled_miou(tables):
    total = tables.sum(axis=0)
    return np.mean(np.diag(total) / (total.sum(axis=0) + total.sum(axis=1) - np.diag(total)))


def class_runs(rng, count):
    """Images of unequal size and difficulty, on which the second run is a little better."""
    areas, ease = rng.integers(50, 2000, (count, 3)), rng.normal(1, 0.8, (count, 1))
    for skill in (0, 0.2):
        right = rng.binomial(areas, 1 / (1 + np.exp(-ease - rng.normal(skill, 0.4, (count, 3)))))
        yield np.eye(3) * right[:, None] + np.roll(np.eye(3), 1, 0) * (areas - right)[:, None]


def class_counts(table):
    rows = [[label, true, table[label, true]] for label, true in np.ndindex(3, 3)]
    return {"overlaps": rows, "bands": rows}


def pooled_ods(counts):
    return tmseg.summarise_boundaries(counts.sum(axis=0)[None], np.arange(3)).ods.f


def boundary_runs(rng, count):
    true, ease = rng.integers(200, 3000, (count, 1)), rng.normal(0, 0.6, (count, 1))
    for skill in (0, 0.2):
        odds = ease + rng.normal(skill, 0.3, (count, 1)) + np.array([2, 1, -0.5])
        found = rng.binomial(true, 1 / (1 + np.exp(-odds)))
        false = rng.poisson(true * np.array([1, 0.3, 0.05]) * rng.lognormal(0, 0.3, (count, 1)))
        yield np.stack([found, true + 0 * found, found, found + false], axis=2)


@pytest.mark.parametrize(
    ("score", "runs", "pooled", "counts_of"),
    [
        ("miou", class_runs, pooled_miou, class_counts),
        ("boundary_ods", boundary_runs, pooled_ods, lambda counts: {"boundaries": counts}),
    ],
)
def test_the_interval_covers_a_known_difference(score, runs, pooled, counts_of):
    rng, images, trials = np.random.default_rng(0), 15, 100
    population = list(runs(rng, 100_000))
    true = pooled(population[1]) - pooled(population[0])
    covered, widths, errors = 0, [], []
    for trial in range(trials):
        entries = []
        for name, everything in zip("ab", population):
            sample = everything[trial * images : (trial + 1) * images]
            keys = [f"{n:02}" for n in range(images)]
            document = {
                "scores": {score: pooled(sample)},
                "images": {key: {score: 0} for key in keys},
                "truth": dict.fromkeys(keys, ""),
                "settings": {"match": "none"},
                "counts": dict(zip(keys, map(counts_of, sample))),
            }
            entries.append(Entry(name, document))
        found = compare(entries, trial)["differences"]["b"][score]
        covered += found["low"] <= true <= found["high"]
        widths.append(found["high"] - found["low"]), errors.append(found["difference"] - true)
    assert covered >= 0.89 * trials
    # An unpaired interval would cover too, by being far wider than the spread calls for.
    assert np.mean(widths) < 1.3 * 2 * 1.96 * np.std(errors)


@pytest.mark.parametrize("match", ["none", "one-to-one", "many-to-one"])
def test_every_score_gets_an_interval_around_its_difference(tmp_path, match):
    files = [stored(tmp_path / f"{n}.json", shifted(n), match=match) for n in (5, 1)]
    first, second = (json.loads(file.read_text())["scores"] for file in files)
    result = json.loads(printed(*files, "--json"))
    found = result["differences"][str(files[1])]
    assert found.keys() == first.keys()
    for name, each in found.items():
        assert each["difference"] == second[name] - first[name]
        assert each["low"] <= each["difference"] <= each["high"] and each["low"] < each["high"]
    assert found["miou"]["low"] > 0 > found["vi"]["high"]
    assert len(result["changes"][str(files[1])]["gained"]) == 5
    again = json.loads(printed(files[0], files[0], "--json"))["differences"][str(files[0])]
    assert again["miou"] == {"difference": 0, "low": 0, "high": 0}


def test_a_resample_scores_as_those_images_do(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 1)
    draw = [list(TRUTH)[n] for n in np.random.default_rng(3).integers(6, size=6)]
    for maps, options in ((shifted(4), {"match": "one-to-one"}), (soft(1), {"tolerance": 0.02})):
        document = evaluated(maps, TRUTH, **options).document()
        found = bootstrap.resampled_scores(document, list(TRUTH), 3)
        drawn = [maps[key] for key in draw], [TRUTH[key] for key in draw]
        expected = evaluated(*drawn, **options).scores
        assert {name: values[0] for name, values in found.items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"labels": {"a": TRUTH["a"]}}, "other images: only .* has b, c"),
        ({"truth": TRUTH | {"c": TRUTH["a"]}}, "other truth for c"),
        ({"thresholds": 5}, "thresholds 9 and 5"),
        ({"tolerance": 0.02}, "tolerance 0.0075 and 0.02"),
    ],
)
def test_runs_that_do_not_compare_are_refused(tmp_path, options, reason):
    first = stored(tmp_path / "a.json", soft(0))
    second = stored(tmp_path / "b.json", **{"labels": soft(0)} | options)
    with pytest.raises(tmseg.DataError, match=reason):
        printed(first, second)


def test_files_of_the_first_release_compare_without_counts(tmp_path):
    old = as_of_release_1(stored(tmp_path / "old.json", shifted(3), match="one-to-one"))
    new = stored(tmp_path / "new.json", shifted(1), shared_ids=True)
    rows = csv.DictReader(printed(old, new, "--format", "csv").splitlines())
    rows = {(row["score"], row["run"]): row for row in rows}
    assert rows["miou", str(old)]["match"] == "one-to-one"
    assert rows["miou", str(new)]["match"] == "none" and rows["miou", str(new)]["low"] == ""
    assert float(rows["ari", str(new)]["low"]) > 0
    thinned = as_of_release_1(stored(tmp_path / "nms.json", soft(0), nms=True))
    table = printed(thinned, stored(tmp_path / "now.json", soft(0), nms=True, nms_radius=4))
    assert "tmseg 0.1.0" in table and "toolbox, radius 4" in table


def test_names_stay_text_in_every_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [stored(tmp_path / name, TRUTH).name for name in ("=1+1.json", "a_b|50%&.json")]
    assert "\n'=1+1.json," in printed(*files, "--format", "csv").replace("ari,", "")
    assert r"| a\_b\|50%\&.json |" in printed(*files, "--format", "markdown")
    printed(*files, "-o", "table.tex", "--scores", "ari")
    assert r"a\_b\textbar{}50\%\&.json & 1.000 \\" in (tmp_path / "table.tex").read_text()


def test_published_curves(tmp_path):
    (tmp_path / "X_bdry_thr.txt").write_text(CURVE)
    (tmp_path / "Y").mkdir()
    with_thresholds = "".join(f"0.{n} {line}\r\n" for n, line in enumerate(CURVE.splitlines(), 1))
    (tmp_path / "Y/eval_bdry_thr.txt").write_text(with_thresholds)
    x, y = read_entry(tmp_path / "X_bdry_thr.txt"), read_entry(tmp_path / "Y/eval_bdry_thr.txt")
    assert (x.name, y.name) == ("X", "Y") and x.document["scores"] == y.document["scores"]
    assert x.document["scores"]["boundary_ods"] == pytest.approx(0.8)
    (tmp_path / "X_bdry.txt").write_text("0.8 0.8 0.801 0.82 0.82 0.82 0.77")
    assert read_entry(tmp_path / "X_bdry_thr.txt").document["scores"]["boundary_ois"] == 0.82
    for text in ("", "a b c", "90 50 64", "0.1 0.9 0.5"):
        (tmp_path / "bad.txt").write_text(text)
        with pytest.raises(tmseg.DataError):
            read_entry(tmp_path / "bad.txt")


def test_the_figure(tmp_path):
    (tmp_path / "X_bdry_thr.txt").write_text(CURVE)
    files = stored(tmp_path / "$ours$.json", soft(0), nms=True), tmp_path / "X_bdry_thr.txt"
    assert b"X (published)" in run("compare", *files, "--plot", tmp_path / "first.svg")
    for name in ("second.svg", "pr.pdf"):
        printed(*files, "--plot", tmp_path / name)
    svg = (tmp_path / "first.svg").read_text()
    assert svg == (tmp_path / "second.svg").read_text() and "[F=0.800] X (published)" in svg
    assert (tmp_path / "pr.pdf").read_bytes().startswith(b"%PDF")


def test_a_damaged_file_gets_one_line(tmp_path):
    good = stored(tmp_path / "good.json", TRUTH)
    document = json.loads(good.read_text())
    document["counts"]["a"]["boundaries"] = [[1, "x"]]
    (tmp_path / "bad.json").write_text(json.dumps(document))
    assert "counts are damaged" in refused("compare", good, tmp_path / "bad.json")
