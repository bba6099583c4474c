"""Splitting touching objects, and linking them across planes and windows."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure, segmentation

from tmseg.core.calibration import Calibration
from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.planes import Plane
from tmseg.core.raster import Raster, windows
from tmseg.core.records import Record
from tmseg.maps.bodies import blocks, bodies_by_block, planes_are_close
from tmseg.maps.growing import grown_plane
from tmseg.maps.holes import split_round_holes
from tmseg.maps.linking import linked
from tmseg.maps.splitting import depth_inside, peaks, split_by_shape
from tmseg.maps.stitching import ObjectsInTile, stitched_record


def discs(*circles, shape=(64, 96)):
    y, x = np.indices(shape)
    return np.any([np.hypot(y - a, x - b) <= r for a, b, r in circles], axis=0).astype(np.int32)


def clouds(seed, shape):
    """Three classes in winding pieces."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return np.digitize(noise, np.quantile(noise, [0.6, 0.9])).astype(np.int32)


def same_objects(first, second):
    pairs = np.unique([first.ravel(), second.ravel()], axis=1)
    sizes = {pairs.shape[1], len(np.unique(first)), len(np.unique(second))}
    return len(sizes) == 1 and np.array_equal(first > 0, second > 0)


def link(labels, axes, find=split_by_shape, **options):
    records = []
    for index in np.ndindex(labels.shape[:-2]):
        plane = Plane("s", axes, labels.shape[:-2], index)
        arrays = {"labels": labels[index], "objects": find(labels[index]).astype(np.int32)}
        geometry = Geometry.plain(labels.shape[-2:])
        records.append(Record(plane.key, Kind.LABELS, geometry, arrays, {"plane": plane.to_json()}))
    done = list(linked(records, **options))
    assert [each.key for each in done] == [each.key for each in records]
    return np.reshape([each.arrays["objects"] for each in done], labels.shape)


@pytest.mark.parametrize("radius", [5, 12, 60])
def test_touching_discs_are_cut_at_the_neck_at_any_size(radius):
    r = radius
    pair = discs((2 * r, 2 * r, r), (2 * r, 3.7 * r, r), shape=(4 * r, 6 * r))
    found = split_by_shape(pair)
    assert np.array_equal(found > 0, pair > 0)
    left, right = np.bincount(found.ravel())[1:]
    assert abs(left - right) < 0.15 * left


def test_convex_shapes_stay_whole():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-60:60, -60:60]
    for _ in range(60):
        turn, width = rng.uniform(0, np.pi), rng.uniform(3, 18)
        u, v = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
        u, v = u / width, v / width / rng.uniform(1, 3)
        for shape in (np.hypot(u, v) < 1, np.maximum(abs(u), abs(v)) < 1):
            assert split_by_shape(shape).max() == 1


@pytest.mark.parametrize("seed", range(3))
def test_peaks_against_libraries(seed):
    from skimage.morphology import h_maxima

    labels, rng = clouds(seed, (50, 70)), np.random.default_rng(seed)
    height = ndimage.gaussian_filter(rng.random(labels.shape), 1.5).astype(np.float32)
    assert same_objects(peaks(height, labels, 0, 0), measure.label(labels))
    found, tops = peaks(height, np.ones_like(labels), 1, 0.02), h_maxima(height, 0.02) > 0
    assert sorted(found[tops]) == list(range(1, found.max() + 1))


def test_branching_bodies_are_the_connected_pieces():
    labels = clouds(0, (12, 40, 40))
    reach = np.zeros((3, 3, 3))
    reach[1], reach[:, 1, 1] = 1, 1
    first, second = (ndimage.label(labels == id_, reach)[0] for id_ in (1, 2))
    bodies = np.where(second, second + first.max(), first)
    assert same_objects(link(labels, "Z", measure.label, branching=True), bodies)
    large = bodies * (np.bincount(bodies.ravel())[bodies] >= 30)
    assert same_objects(link(labels, "Z", measure.label, branching=True, min_area=30), large)


def test_touching_balls_keep_their_numbers_as_they_move():
    z, y, x = np.indices((24, 32, 80))

    def ball(at):
        return (z - 12) ** 2 + (y - 16) ** 2 + (x - at) ** 2 < 100

    film = [ball(14 + 3 * t) | ball(32 + 3 * t) | (ball(68) & (t != 1)) for t in range(3)]
    found = link(np.array(film, np.int32), "TZ")
    assert [list(np.unique(each)[1:]) for each in found] == [[1, 2, 3], [1, 2], [1, 2, 3]]
    for t in range(3):
        assert (found[t][ball(14 + 3 * t)] == 1).mean() > 0.97


def test_both_daughters_get_new_numbers_and_a_long_gap_ends_a_track():
    whole, parted = discs((32, 40, 16)), discs((32, 31, 11), (32, 52, 8))
    found = link(np.array([whole, whole, parted, *[0 * whole] * 3, parted]), "T")
    assert [list(np.unique(each)[1:]) for each in found[[1, 2, 6]]] == [[1], [2, 3], [4, 5]]


@pytest.mark.parametrize("side, margin", [(16, 1), (23, 5), (200, 1)])
def test_windows_give_the_objects_of_the_whole(side, margin):
    labels = clouds(side, (70, 93))

    def tile(window):
        outer = tuple(slice(max(s.start - margin, 0), s.stop + margin) for s in window)
        return ObjectsInTile(
            window, outer, labels[outer], measure.label(labels[outer]).astype(np.int32)
        )

    maps = stitched_record("a", labels.shape, map(tile, windows(labels.shape, side))).arrays
    objects, whole = maps["objects"][:, :], measure.label(labels)
    assert same_objects(objects, whole) and objects.max() == whole.max()
    assert np.array_equal(maps["labels"][10:50, 20:], labels[10:50, 20:])


@pytest.mark.parametrize("shape, voxel", [((70, 93), (1, 1)), ((9, 30, 41), (1.7, 0.5, 0.6))])
def test_depth_is_the_exact_distance_wherever_the_array_lies(shape, voxel):
    labels = clouds(1, shape)
    inner = ndimage.morphological_gradient(
        labels, footprint=ndimage.generate_binary_structure(len(shape), 1)
    )
    expected = ndimage.distance_transform_edt(inner == 0, voxel) / min(voxel) + 1
    depth = depth_inside(labels, voxel)
    assert np.allclose(depth, expected, atol=1e-5)
    for shift in range(1, 17):
        moved = np.empty(labels.size + shift, np.int32)[shift:].reshape(shape)
        moved[:] = labels
        assert depth_inside(moved, voxel).tobytes() == depth.tobytes()


def test_balls_that_touch_along_z_are_cut_in_three_dimensions():
    z, y, x = np.indices((24, 32, 32)) * np.reshape([2, 1, 1], (3, 1, 1, 1))
    upper, lower = ((z - at) ** 2 + (y - 16) ** 2 + (x - 16) ** 2 < 121 for at in (13, 32))
    found = split_by_shape(upper | lower, (2, 1, 1))
    assert found.max() == 2
    assert set(found[upper & ~lower]) == {1} and set(found[lower & ~upper]) == {2}


def test_an_objects_confidence_is_the_mean_of_its_pieces_by_area():
    pieces = np.zeros((2, 4, 8), np.int32)
    pieces[0, 0, :6], pieces[1, 0, :2], pieces[1, 3, 0] = 1, 2, 1
    records = []
    for z, sure in enumerate([{1: 1.0}, {1: 0.3, 2: 0.6}]):
        arrays = {"labels": np.sign(pieces[z]), "objects": pieces[z]}
        notes = {"plane": Plane("s", "Z", (2,), (z,)).to_json()}
        record = Record(str(z), Kind.LABELS, Geometry.plain((4, 8)), arrays, notes)
        records.append(record.with_confidences(sure))
    assert [each.confidences for each in linked(records)] == [{1: 0.9}, {1: 0.9, 2: 0.3}]
    whole, row = np.s_[0:4, 0:8], np.sign(pieces[0])
    tiles = [
        ObjectsInTile(np.s_[0:4, 0:4], whole, row, row, {1: 0.9}),
        ObjectsInTile(np.s_[0:4, 4:8], whole, row, row, {1: 0.3}),
    ]
    assert stitched_record("a", (4, 8), tiles).confidences == {1: 0.7}


@pytest.mark.parametrize("most_voxels", [3000, 20_000, 10**6])
def test_blocks_give_the_bodies_of_the_whole(most_voxels):
    labels, sizes = clouds(2, (20, 44, 50)), []

    def find(block):
        sizes.append(labels[block].size)
        bodies = measure.label(labels[block]).astype(np.int32)
        return labels[block], bodies, dict.fromkeys(range(1, bodies.max() + 1), 0.5)

    planes = [Record(str(z), Kind.IMAGES, Geometry.plain((44, 50)), {}) for z in range(20)]
    done = list(bodies_by_block(planes, find, (2, 2, 2), 5, most_voxels))
    whole = measure.label(labels)
    whole *= np.bincount(whole.ravel())[whole] >= 5
    assert same_objects(np.array([each.arrays["objects"] for each in done]), whole)
    assert max(sizes) <= most_voxels and (len(sizes) == 1) == (most_voxels > labels.size)
    assert done[7].confidences == dict.fromkeys(np.unique(done[7].arrays["objects"])[1:], 0.5)


def test_a_huge_volume_is_covered_once_by_blocks_that_fit():
    shape = 900, 4000, 3000
    sizes = np.array(
        [
            [np.prod([s.stop - s.start for s in b]) for b in pair]
            for pair in blocks(shape, (9, 30, 30))
        ]
    )
    assert sizes[:, 0].sum() == np.prod(shape) and sizes[:, 1].max() <= 16_000_000


def test_planes_are_close_only_by_a_known_step():
    assert planes_are_close(Calibration((0.5, 0.5), "um", 2), 20)
    assert not planes_are_close(Calibration((0.5, 0.5), "um", 8), 20)
    assert not planes_are_close(Calibration((0.5, 0.5), "um"), 20)


@pytest.mark.parametrize("hole_id", [0, 2])
def test_holes_cut_no_object(hole_id):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-50:50, -70:70]
    for count in [1, 2, 3, 5, 12] * 4:
        long = rng.uniform(1, 2)
        shape = (np.hypot(y, x / long) < 30).astype(np.int32)
        for a, b in rng.uniform(-15, 15, (count, 2)):
            shape[np.hypot(y - a, x - b * long) < rng.uniform(0.8, 5)] = hole_id
        found = split_round_holes(shape)
        assert np.array_equal(found > 0, shape > 0)
        assert np.bincount(found[shape == 1]).max() > 0.99 * (shape == 1).sum()


def test_gaps_between_packed_discs_still_part_them():
    square = [(20 + 19 * i, 20 + 19 * j, 10.5) for i in range(3) for j in range(4)]
    assert split_round_holes(discs(*square, shape=(80, 100))).max() == 12
    sheet = [(17 * i, 19.6 * j + 9.8 * (i % 2), 10.3) for i in range(1, 5) for j in range(1, 5)]
    blurred = ndimage.gaussian_filter(discs(*sheet, shape=(90, 110)).astype(float), 0.8) > 0.6
    assert split_round_holes(blurred.astype(np.int32)).max() == 16
    pair = discs((32, 28, 20), (32, 64, 20)) - discs((30, 24, 4), (38, 33, 3), (32, 64, 4))
    assert split_round_holes(pair).max() == 2


def test_a_large_map_grows_by_window_as_a_whole_one_does():
    labels = clouds(3, (70, 93)) // 2
    objects = measure.label(labels).astype(np.int32)
    arrays = {"labels": labels, "objects": objects}
    rasters = {n: Raster("a", a.shape, a.dtype, a.__getitem__) for n, a in arrays.items()}
    large = grown_plane(Record("a", Kind.LABELS, Geometry.plain(labels.shape), rasters), 5, (2, 1))
    expected = segmentation.expand_labels(objects, 5, spacing=(2, 1))
    for window in windows(labels.shape, 16):
        assert np.array_equal(large.arrays["objects"][window], expected[window])
        assert np.array_equal(large.arrays["labels"][window], expected[window] > 0)
