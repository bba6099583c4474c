"""The shipped network's arithmetic, targets and decoding, against plain references."""

import numpy as np
import pytest
from scipy import ndimage

from helpers import blobs
from tmseg.detector.captions import captioned
from tmseg.detector.crops import cut, placement
from tmseg.detector.decoding import at_image_size, candidates_in
from tmseg.detector.muon import orthogonal
from tmseg.detector.network import WEIGHTS_FILE, adapted, exposure_of, inputs_of, shipped, stretched
from tmseg.detector.targets import OutlinedImage, depth_and_sizes, rims_of, weights_of
from tmseg.detector.unet import UNet
from tmseg.metrics.objects import plain_object_scores
from tmseg.supervised.object_finding import resampled
from tmseg.supervised.object_lessons import Lesson, ObjectCrops
from tmseg.supervised.object_task import ObjectTask


def perfect_maps(objects):
    """What a network that had learnt its targets would give."""
    rims = (ndimage.grey_erosion(objects, 3) != ndimage.grey_dilation(objects, 3)) & (objects > 0)
    maps = [np.where(objects > 0, 6, -6), depth_and_sizes(objects)[0], np.where(rims, 4, -4)]
    return np.stack(maps, axis=-1).astype(np.float32)


def test_the_weights_are_small():
    assert WEIGHTS_FILE.stat().st_size < 6e6


def test_training_in_torch_folds_into_the_same_network():
    torch = pytest.importorskip("torch")
    from network.model import INPUTS, Network

    torch.manual_seed(0)
    theirs, inputs = Network(), torch.randn(2, 16, 24, INPUTS)
    theirs(inputs)  # This moves the batch norms' running means.
    expected = theirs.eval()(inputs).detach().numpy()
    ours = UNet(shipped().hidden, theirs.folded())
    assert np.allclose(ours.predict(inputs.numpy()), expected, atol=1e-5)
    assert np.allclose(ours.forward(inputs.numpy()[0])[-1], expected[0], atol=1e-5)


def test_the_gradients_are_those_of_finite_differences():
    random = np.random.default_rng(0)
    network = UNet(shipped().hidden, [matrix.astype(float) for matrix in shipped().weights])
    inputs, by_output = random.normal(size=(16, 16, 24)), random.normal(size=(32, 32, 3))
    gradients = network.backward(network.forward(inputs), by_output.copy())
    before = (network.forward(inputs)[-1] * by_output).sum()
    for matrix, gradient in zip(network.weights, gradients):
        step = 1e-9 * random.normal(size=matrix.shape)
        matrix += step
        change = (network.forward(inputs)[-1] * by_output).sum() - before
        matrix -= step
        assert change == pytest.approx((gradient * step).sum(), rel=1e-2)


def test_the_loss_of_several_kinds_has_the_gradient_that_torch_gives():
    torch = pytest.importorskip("torch")
    random, task = np.random.default_rng(0), ObjectTask(classes=3, background=1)
    labels = random.integers(3, size=(6, 7))
    targets = np.dstack([labels != 1, random.random((6, 7)), random.random((6, 7)) < 0.3])
    weights, outputs = random.random((6, 7)), torch.randn(6, 7, 5, dtype=float, requires_grad=True)
    _, depth, rim = torch.from_numpy(targets).unbind(2)
    losses = torch.nn.functional
    loss = losses.cross_entropy(
        outputs[..., :3].permute(0, 2, 1), torch.tensor(labels), reduction="none"
    )
    loss = loss + 6 * (outputs[..., 3] - depth) ** 2
    loss = loss + 2 * (1 + rim) * losses.binary_cross_entropy_with_logits(
        outputs[..., 4], rim, reduction="none"
    )
    (loss * torch.from_numpy(weights)).sum().backward()
    assert np.allclose(
        task.gradient(outputs.detach().numpy(), labels, targets, weights), outputs.grad
    )


@pytest.mark.parametrize("shape", [(288, 32), (40, 160)])
def test_muon_brings_the_singular_values_near_one(shape):
    matrix = np.random.default_rng(0).normal(size=shape).astype(np.float32) * 100
    values = np.linalg.svdvals(orthogonal(matrix))
    assert values.min() > 0.6 and values.max() < 1.3


@pytest.mark.parametrize(("bands", "seen"), [(1, None), (5, None), (4, 2)])
def test_a_network_for_other_bands_starts_as_the_shipped_one_on_grey(bands, seen):
    grey = np.random.default_rng(0).random((32, 32, 1), np.float32)
    expected = shipped().forward(inputs_of(grey.repeat(3, axis=2)))[-1]
    inputs = np.dstack([inputs_of(grey.repeat(bands, axis=2)), np.ones((16, 16, 2), "f4")])
    output = adapted(bands, 2, np.eye(3)[:, ::-1], seen).forward(inputs)[-1]
    assert np.allclose(output, expected[..., ::-1], atol=1e-3)


def test_no_gain_or_offset_changes_a_stretched_image():
    def own(image):
        return stretched(image, exposure_of(image.reshape(-1, 3)))

    image = np.random.default_rng(0).random((40, 40, 3), np.float32)
    assert np.allclose(own(image), own(20 * image + 300), atol=1e-4)
    assert not own(np.full((9, 9, 3), 7, np.float32)).any()


@pytest.mark.parametrize("seed", range(3))
def test_the_targets_decode_to_their_objects_at_any_size(seed):
    objects = blobs(np.random.default_rng(seed), (120, 120), 14).astype(np.int32)
    found = candidates_in(perfect_maps(objects), 0.2, 0.4)
    assert plain_object_scores([(found.objects, objects)])["object_f1_75"] == 1
    assert found.confidences[1:].min() > 0.8
    large = np.kron(objects, np.ones((5, 5), np.int32))
    enlarged = at_image_size(found.objects, large > 0)
    assert plain_object_scores([(enlarged, large)])["panoptic_quality"] > 0.93


def test_a_long_bent_object_and_touching_balls_stay_what_they_are():
    rows, columns = np.indices((60, 200))
    worm = (abs(rows - 30 - 15 * np.sin(columns / 15)) < 5).astype(np.int32)
    assert candidates_in(perfect_maps(worm), 0.2, 0.4).objects.max() == 1
    z, y, x = np.indices((30, 20, 20))
    distances = np.sqrt([(z - at) ** 2 + (y - 10) ** 2 + (x - 10) ** 2 for at in (8, 21)])
    balls = ((distances.argmin(axis=0) + 1) * (distances.min(axis=0) < 7.5)).astype(np.int32)
    assert candidates_in(perfect_maps(balls), 0.2, 0.4).objects.max() == 2


def test_a_volume_is_resampled_as_scipy_does():
    volume = np.random.default_rng(0).random((5, 6, 7, 2), np.float32)
    expected = ndimage.zoom(volume, (2, 1.5, 3, 1), order=1, mode="nearest", grid_mode=True)
    assert np.allclose(resampled(volume, (10, 9, 21)), expected, atol=1e-5)


def test_a_crops_targets_follow_its_pixels_and_void_teaches_nothing():
    random = np.random.default_rng(0)
    objects = blobs(random, (90, 90), 9).astype(np.int32)
    objects[:, :30] = -1
    image = OutlinedImage.of(np.dstack([objects > 0, objects < 0]).astype(np.float32), objects)
    crop = cut(image, placement(np.array([40, 40]), 1.5, 64, random), 64)
    assert np.mean((crop.bands[..., 0] > 0.5) == crop.targets[..., 0]) > 0.98
    assert np.mean((crop.bands[..., 1] > 0.5) == (crop.weights == 0)) > 0.98
    under_ink = abs((marked := captioned(crop, random)).bands - crop.bands) > 0.8
    assert under_ink.any() and not marked.targets[under_ink[..., 0]].any()
    assert not rims_of(objects)[objects <= 0].any()
    assert weights_of(np.int32([[1] + [0] * 9]), np.array([0, 25]))[0, [0, 9]].tolist() == [3, 1]


def test_a_partial_lesson_takes_background_on_trust_only():
    found = np.zeros((60, 120), np.int32)
    for number in (1, 2, 3):
        found[20:36, 30 * number - 20 : 30 * number - 4] = number
    drawn = np.where(found == 1, 1, -1).astype(np.int32)
    lesson = Lesson(np.zeros((60, 120, 1), "f4"), drawn, 16, drawn.astype(np.int16))
    places = [28, 28, 28, 28, 5], [12, 28, 45, 75, 110]
    completed = lesson.completed(found, np.array([False, True, True, False]))
    assert np.sign(completed.objects[places]).tolist() == [1, 0, 1, -1, 0]
    assert lesson.ringed()[places].tolist() == [1, 0, -1, -1, -1]


def test_crops_of_a_completed_lesson_also_show_what_was_not_drawn():
    found = np.zeros((60, 1200), np.int32)
    for number in range(1, 13):
        found[20:44, 100 * number - 60 : 100 * number - 36] = number
    drawn = np.where(found == 1, 1, -1).astype(np.int32)
    lesson = Lesson(np.float32(found[..., None] > 0), drawn, 24, drawn.clip(-1, 0).astype("i2"))
    completed = lesson.completed(found, np.arange(13) > 0)
    crops = ObjectCrops([completed], [lesson], [np.zeros((1, 1, 3), "f4")], 24, [])
    random = np.random.default_rng(0)
    shows_drawn = [(crops.draw(random).labels == 0).any() for _ in range(100)]
    assert 0.4 < np.mean(shows_drawn) < 0.7
