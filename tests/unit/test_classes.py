"""The parts of a learnt model, against plain references."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from sklearn.linear_model import Ridge

from tmseg.detector.muon import orthogonal
from tmseg.detector.network import LAYERS
from tmseg.detector.unet import UNet, shapes, to_depth, to_space
from tmseg.features.backbones.filters import Filters
from tmseg.parallel import Workers
from tmseg.supervised import strokes
from tmseg.supervised.bridges import add_bridges, bridge_lags
from tmseg.supervised.choosing import choose_parts
from tmseg.supervised.corrections import AreaShifts
from tmseg.supervised.crops import SIDE, CropSampler, TrainingImage
from tmseg.supervised.embedding import Embedded, Embedder
from tmseg.supervised.estimate import Estimate, calibration_error
from tmseg.supervised.fitting import fit, with_corrections
from tmseg.supervised.holdout import FitResult, HeldOut, fold_to_test, folds_of
from tmseg.supervised.model import Model
from tmseg.supervised.network_head import NetworkHead
from tmseg.supervised.plan import Plan
from tmseg.supervised.readout import Moments, read_out, token_targets
from tmseg.supervised.scale import Scale, resized
from tmseg.supervised.specks import speck_sizes
from tmseg.supervised.task import ClassTask, Example, Targets, class_gradient, softmax
from tmseg.supervised.truth_summary import TruthSummary, varied_first

EMBEDDER = Embedder(Filters(), np.eye(4, 3, dtype=np.float32))
CORRECTIONS = "class_shifts", "speck_sizes", "class_shifts", "lags"
PLAN = Plan("classes", Scale(4, 4), 1, corrections=CORRECTIONS, may_drop=("corrections", "head"))


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def random_network(inputs, outputs):
    sizes = enumerate(shapes(LAYERS, inputs, outputs))
    return UNet(LAYERS, [floats(*shape, seed=n) * shape[0] ** -0.5 for n, shape in sizes])


def test_the_heads_gradients_are_torchs():
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    network, inputs = random_network(5, 3), floats(8, 16, 5)
    labels = np.random.default_rng(0).integers(-1, 2, (1, 16, 32))  # The third class is absent.
    values = network.forward(inputs)
    ours = network.backward(values, class_gradient(values[-1][None], labels)[0].copy())

    theirs = [torch.tensor(matrix, requires_grad=True) for matrix in network.weights]
    layers = [torch.tensor(inputs).permute(2, 0, 1)]
    for matrix, (kind, width, skip) in zip(theirs, network.layers):
        side = {"same": 3, "down": 2, "up": 1}[kind]
        kernel = matrix[:-1].reshape(side, side, -1, matrix.shape[1]).permute(3, 2, 0, 1)
        layer = functional.conv2d(layers[-1], kernel, matrix[-1], 1 + (side == 2), side // 3)
        if kind == "up":
            layer = layer.unflatten(0, (4, width)).transpose(0, 1).flatten(0, 1)
            layer = functional.pixel_shuffle(layer, 2)
        layer = layer if skip is None else layer + layers[skip + 1]
        layers.append(layer if matrix is theirs[-1] else layer.relu())
    known = torch.tensor(labels[0] >= 0)
    log_odds, true = layers[-1][:, known].T, torch.tensor(labels[0])[known]
    chances, ones = log_odds.softmax(1)[:, :2], functional.one_hot(true)
    dice = (2 * (chances * ones).sum(0) / ((chances + ones).sum(0) + 1)).mean()
    (functional.cross_entropy(log_odds, true) - dice).backward()
    for own, other in zip(ours, theirs):
        assert np.allclose(own, other.grad, atol=1e-5 + 1e-3 * np.abs(own).max())


def test_onnx_runtime_in_blocks_gives_what_was_trained(monkeypatch):
    monkeypatch.setattr("tmseg.supervised.network_head._BLOCK", 64)
    head = NetworkHead(np.float32([[-3] * 5, [3] * 5]), random_network(8 * 5 + 2, 2))
    bands, maps = floats(96, 128, 5), floats(96, 128, 2, seed=1)
    trained = head.network.forward(head.inputs(bands, maps))[-1]
    assert np.allclose(head.apply(bands, maps, np.float32(2)), trained + 2 * maps, atol=1e-3)


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_muon_evens_out_the_singular_values(shape):
    values = np.linalg.svd(orthogonal(floats(*shape) * np.geomspace(0.1, 1, shape[1])))[1]
    assert 0.6 < values.min() <= values.max() < 1.3


def test_ridge_from_sums_is_scikit_learns():
    tokens, targets, weights = floats(60, 8), floats(60, 3, seed=1), floats(60, seed=2).clip(0)
    parts = [Moments.of(tokens[s], targets[s], weights[s]) for s in (np.s_[:25], np.s_[25:])]
    theirs = Ridge(0.1 * weights.sum()).fit(tokens, targets, weights).predict(tokens)
    assert np.allclose(read_out((parts[0] + parts[1]).solve(0.1), tokens), theirs, atol=1e-4)


def test_targets_lie_where_their_pixels_do_and_gaps_take_the_tokens_mean():
    labels = np.zeros((8, 16), np.int16)
    labels[:2, :2], labels[:, 8:], labels[:, 14:] = 1, -1, 1
    embedded = Embedded((8, 16), Scale(8, 8), labels, np.zeros((1, 2, 1)))
    targets, shares = token_targets(Example(embedded, Targets(labels)), 2)
    assert (
        to_space(targets, 4)[..., 1].tolist() == [[1, 0, 0, 0] + [1] * 4] + [[0] * 4 + [1] * 4] * 3
    )
    assert shares.tolist() == [[[15 / 16, 1 / 16], [0, 1 / 4]]]
    assert np.array_equal(to_depth(to_space(targets, 4), 4), targets)


def test_a_crops_bands_maps_and_labels_stay_together():
    rows, columns = np.mgrid[:96, :96]
    labels = ((rows - 40) ** 2 + (columns - 55) ** 2 < 400).astype(np.int16)
    bands = np.float32(labels)[..., None].repeat(6, axis=2)
    maps = resized(bands[..., :1], (48, 48))
    crops = CropSampler.of([TrainingImage(bands, labels, (maps, maps))])
    crops, wrong = replace(crops, misplaced=0), np.zeros(2)
    for seed in range(20):
        crop = crops.draw(np.random.default_rng(seed))
        assert crop.bands.shape == (SIDE, SIDE, 6)
        for n, values in enumerate((crop.bands[..., 5], crop.maps[..., 0])):
            given = values > (values.max() + values.min()) / 2
            wrong[n] += crop.labels.max() * (given != crop.labels)[crop.labels >= 0].mean() / 20
    assert (wrong < 0.01).all()


@pytest.mark.parametrize("scale", [Scale(4, 4), Scale(6, 4), Scale(3, 5)])
def test_a_window_has_the_tokens_of_its_image(scale, monkeypatch):
    monkeypatch.setattr("tmseg.supervised.embedding._WHOLE", 300)
    step = 32 * scale.cell
    image = np.random.default_rng(0).random((5 * scale.cell, 5 * step + 7, 3), np.float32)
    whole, part = (EMBEDDER.embed(each, scale) for each in (image, image[:, step : 4 * step]))
    inside = np.arange(32 * scale.patch, 64 * scale.patch)
    assert np.allclose(part.bands[:, inside], whole.bands[:, inside + 32 * scale.patch], atol=1e-4)
    assert np.allclose(part.tokens[:, 32:64], whole.tokens[:, 64:96], atol=1e-3)


def examples(count):
    for seed in range(count):
        labels = np.int16(floats(4, 4, seed=seed) > 0).repeat(8, 0).repeat(8, 1)
        image = 0.3 + 0.4 * np.float32(labels)[..., None] + 0.02 * floats(32, 32, 3)
        yield Example(EMBEDDER.embed(image, Scale(4, 4)), Targets(labels))


def test_a_model_that_widens_and_speckles_gets_the_true_area_and_count():
    labels = np.zeros((96, 96), np.int16)
    labels[40:46] = 1
    share = ndimage.gaussian_filter(np.float32(labels), 3) * 0.6 + 0.35
    share[5:30:8, ::8] = 1
    maps = np.dstack([1 - share, share])
    sheet, model = (
        TrainingImage(maps, labels, (maps, maps)),
        Model(ClassTask(2), np.empty(0)),
    )
    embedded = Embedded((96, 96), Scale(4, 4), maps, to_depth(maps, 4))
    before, after = (
        each.predict_maps(embedded, reduced=True).argmax(axis=2)
        for each in (model, with_corrections(model, PLAN, [sheet], Workers(1)))
    )
    assert ndimage.label(before)[1] == 49 and ndimage.label(after)[1] == 1
    assert before[35:].sum() > 1.3 * labels.sum() and np.array_equal(after, labels)


@pytest.mark.parametrize("bias", [0, 9])
def test_a_head_that_does_harm_is_dropped(bias):
    given = list(examples(3))
    model = fit(given, ClassTask(2), PLAN, Workers(1)).model
    model = replace(model, head=model.head.copy())
    model.head.network.weights[-1][-1, ::2] += bias
    held = [(each, each.targets.labels) for each in given]
    chosen, _ = choose_parts(model, PLAN.may_drop, held, Workers(1))
    assert (chosen.head is None) == chosen.task.by_colour == bool(bias)


def test_no_pixel_is_scored_by_a_model_that_it_chose(monkeypatch):
    """The correction is right on one image and wrong on the other, so a fair score is poor."""
    passes = []
    lead = np.dstack([np.ones((8, 8)), np.zeros((8, 8))]).astype(np.float32)
    monkeypatch.setattr(Model, "refine", lambda *_: passes.append(1) or lead.copy())
    model = Model(ClassTask(2), corrections=(AreaShifts(np.float32([0, 2])),))
    example = Example(Embedded.without_tokens(lead, Scale(4, 4)), None)
    held = [(example, np.full((8, 8), kind)) for kind in (0, 1)]
    chosen, held_out = choose_parts(model, ["corrections"], held, Workers(1))
    assert chosen is model and len(passes) == 2
    assert Estimate.of(FitResult(chosen, held_out, np.zeros(2))).ious.tolist() == [0, 0]


def test_a_faint_stretch_is_bridged_only_where_the_truth_runs_on():
    true, lead = np.zeros((20, 60), int), np.full((20, 60), -6, np.float32)
    true[9:12], lead[9:12] = 1, 4
    lead[9:12, 25:35] = lead[2:4, 10:20] = -1
    maps = np.dstack([0 * lead, lead])
    assert not bridge_lags([maps], [np.int_(lead > 0)]).any()
    add_bridges(maps, bridge_lags([maps], [true]))
    found = maps.argmax(axis=2)
    assert ndimage.label(found)[1] == 1 and (found <= true).all()


def test_small_pieces_stay_where_the_truth_has_them_too():
    true = np.zeros((20, 20), int)
    true[:3, :3] = 1
    found = true.copy()
    found[10, ::4], found[15:17, :2] = 1, 1
    truths = true, found, np.where(true, 1, -1)
    assert [speck_sizes([found], [each], 2, 100)[1] for each in truths] == [4, 0, 2]


def test_crumbs_of_a_large_piece_are_specks():
    true = np.zeros((40, 40), int)
    true[:30, :30] = 1
    found = true.copy()
    found[27:] = 0
    found[28:30, :4] = 1
    assert speck_sizes([found], [true], 2, 100)[1] == 8


def test_the_cores_do_not_change_the_model():
    one, three = (
        fit(examples(3), ClassTask(2), replace(PLAN, steps=3), Workers(n)).model for n in (1, 3)
    )
    assert one.head.network.weights[-1].any()
    assert all(map(np.array_equal, one.head.network.weights, three.head.network.weights))


def test_the_held_out_pixels_are_not_trained_on_before_their_test(monkeypatch):
    trained = []
    monkeypatch.setattr(
        "tmseg.supervised.training.Trainer.train", lambda _, s, until: trained.append(s)
    )
    given = list(examples(2))
    held_out = fit(given, ClassTask(2), PLAN, Workers(1)).held_out
    assert held_out
    for example, _, labels, _ in held_out:
        number = next(n for n, each in enumerate(given) if each is example)
        first, last = (sheets[number].labels >= 0 for sheets in trained)
        assert np.array_equal(first, labels < 0)
        assert last.all()


def test_strokes_of_each_class_are_spread_over_the_folds():
    shares = np.zeros((30, 30, 2))
    shares[2, :, 0] = shares[27, :, 1] = 1
    folds = folds_of(shares, 0, 1)
    assert [len(set(folds[row])) for row in (2, 27)] == [3, 3]
    assert (folds[3:27] == -1).all()
    assert fold_to_test(np.array([[9, 9], [9, 0], [9, 3], [0, 0]])) == 2
    assert fold_to_test(np.array([[9, 9], [0, 0]])) is None


def test_the_estimate_counts_pixels_and_finds_the_sharpness():
    random, log_odds = np.random.default_rng(0), 2 * floats(200, 200, 3)
    true = (softmax(log_odds).cumsum(axis=2) < random.random((200, 200, 1))).sum(axis=2).clip(0, 2)
    held = [HeldOut(None, 2 * log_odds, true)]
    estimate = Estimate.of(FitResult(Model(ClassTask(3), None), held, np.array([0.2, 0.2, 1])))
    given = log_odds.argmax(axis=2) == 0
    assert estimate.ious[0] == (given & (true == 0)).sum() / (given | (true == 0)).sum()
    assert estimate.areas[0] == given.sum() / (true == 0).sum()
    assert np.isnan(estimate.ious[2])
    assert calibration_error(softmax(2 * log_odds).reshape(-1, 3), true.ravel()) > 0.1
    estimate = Estimate.of(FitResult(Model(ClassTask(3), None), held, np.zeros(3)))
    assert estimate.sharpness == pytest.approx(0.5, rel=0.1)
    assert estimate.calibration_error < 0.02


def test_the_survey_tells_masks_from_strokes_and_thin_things_from_thin_strokes():
    mask = np.zeros((200, 200), np.int32)
    mask[:, 100:] = 1
    image = 0.5 * np.float32(mask)[..., None] + 0.02 * floats(200, 200, 3)
    drawn = np.full_like(mask, -1)
    drawn[:, 41:43], drawn[:, 150:152] = 0, 1
    whole, stroked = (TruthSummary.of(image, each, None, 9) for each in (mask, drawn))
    assert whole.shows_borders
    assert not stroked.shows_borders
    assert not stroked.has_fine_detail
    assert [stroked.shrink(side) for side in (1000, 2000, 9000)] == [1, 2, 4]
    image[:, 150:152] = 1
    lines = TruthSummary.of(image, drawn, None, 9)
    assert lines.has_fine_detail
    assert lines.shrink(9000) == 2
    assert (whole + lines).pixels == {0: 20400, 1: 20400}


def test_rare_classes_are_taught_first():
    assert varied_first([[0], [0, 1], [0, 1], [0, 7]])[:2] == [1, 3]


def test_strokes_spread_to_like_tokens_whichever_class_is_on_the_rim():
    inside = np.zeros((12, 12), bool)
    inside[3:9, 3:9] = True
    tokens = np.eye(2)[inside.ravel().astype(int)] * 2 + 0.05 * floats(144, 2)
    shares = np.zeros((144, 2), np.float32)
    shares[0, 0] = shares[66, 1] = 1
    scores = np.float32(0.4 + 0.1 * tokens + 0.1 * floats(144, 2, seed=1))
    for way in (1, -1):
        whole = strokes.complete(
            scores[:, ::way], shares[:, ::way], strokes.likeness(tokens), (12, 12)
        )
        assert np.array_equal(whole[:, ::way].argmax(axis=1), inside.ravel())
