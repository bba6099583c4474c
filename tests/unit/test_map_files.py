"""Maps and probabilities as TIFF and PNG files, read back with other tools' libraries."""

import io
import tempfile

import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow

from tmseg.core.calibration import Calibration
from tmseg.core.errors import DataError
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind, LabelClass
from tmseg.core.planes import Plane
from tmseg.core.raster import Raster, windows
from tmseg.core.records import VOID, Record
from tmseg.io.images.opening import open_image
from tmseg.io.output.map_codes import decode_map
from tmseg.io.output.png_mark import mark_of
from tmseg.io.output.png_writer import encode_record
from tmseg.io.output.tiff_writer import MapTiff, ProbabilityTiff

RANDOM = np.random.default_rng(0)
SIZE = 300, 530
CLASSES = LabelClass(0, "ground", (9, 8, 7)), LabelClass(1, "cell"), LabelClass(2, "d\u00e9bris")
HEADER = Header(Kind.LABELS, shared_ids=True, classes=CLASSES)
MICROSCOPE = Calibration((0.5, 0.13249), "um", 2.5, interval=3.0, imagej_unit="micron")


def record(calibration=Calibration(), plane=None, size=SIZE, **arrays):  # noqa: B008
    notes = {"calibration": calibration.to_json()} | ({"plane": plane.to_json()} if plane else {})
    return Record(plane.key if plane else "a", Kind.LABELS, Geometry.plain(size), arrays, notes)


def written(*additions, writer=MapTiff):
    with tempfile.TemporaryFile() as file:
        with writer(file, HEADER) as tiff:
            for each in additions:
                tiff.add(*each)
        file.seek(0)
        return file.read()


def decoded(data):
    planes = open_image(data, as_map=True).planes()
    return [decode_map(p.read().samples[..., 0], p.mark, n) for n, p in enumerate(planes)]


@pytest.mark.parametrize(("highest", "dtype"), [(254, "u1"), (255, "u2"), (65535, "u4")])
def test_windows_in_any_order_give_the_bytes_of_the_whole(highest, dtype):
    labels = RANDOM.integers(VOID, 3, SIZE, dtype=np.int32)
    labels[-1, -1], labels[:110, 110:220] = highest, VOID
    parts = [(record(labels=labels[each]), each) for each in windows(SIZE, 110)]
    del parts[1]
    raster = Raster("a", SIZE, labels.dtype, labels.__getitem__)
    data = written([record(labels=labels)])
    assert data == written(*parts[::-1]) == written([record(labels=raster)])
    assert np.array_equal(tifffile.imread(io.BytesIO(data)), labels.astype(dtype))
    assert np.array_equal(Pillow.open(io.BytesIO(data)).size, SIZE[::-1])
    assert np.array_equal(decoded(data)[0]["labels"], labels)


@pytest.mark.parametrize(
    ("axes", "shape"), [("Z", (3,)), ("T", (4,)), ("TZ", (2, 3)), ("ZT", (3, 2))]
)
def test_a_stack_keeps_its_shape_and_spacing(axes, shape):
    labels = RANDOM.integers(0, 3, (*shape, 20, 30), dtype=np.int32)
    z_first = axes == "ZT"
    in_order = labels.swapaxes(0, 1) if z_first else labels
    stack = "TZ" if z_first else axes, in_order.shape[:-2]
    planes = [Plane("a", *stack, index, z_first) for index in np.ndindex(stack[1])]
    data = written(*([record(MICROSCOPE, p, (20, 30), labels=in_order[p.index])] for p in planes))
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        assert file.series[0].axes == axes + "YX" and np.array_equal(file.asarray(), labels)
        assert file.pages[0].is_tiled and (file.pages[0].colormap[:, 0] >> 8).tolist() == [9, 8, 7]
        assert z_first or file.imagej_metadata["unit"] == "micron"
    found = open_image(data).calibration
    assert found.spacing == pytest.approx(MICROSCOPE.spacing, rel=1e-12)
    assert (found.unit, found.depth, found.interval) == ("um", 2.5, 3)


def test_a_map_and_its_probabilities_keep_their_place(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    place = {
        "crs": "+proj=laea +lat_0=5 +lon_0=7",
        "transform": rasterio.Affine(8, 6, 50, 6, -8, 9),
    }
    with rasterio.open(
        tmp_path / "x.tif", "w", "GTiff", 530, 300, 1, dtype="uint8", **place
    ) as image:
        crs = image.crs
    shares = RANDOM.random((*SIZE, 3), np.float32)
    labels = np.where(shares[..., 0] < 0.1, VOID, shares.argmax(axis=2)).astype(np.int32)
    result = record(open_image(tmp_path / "x.tif").calibration, labels=labels, probabilities=shares)
    with rasterio.MemoryFile(written([result])) as file, file.open() as found:
        assert (found.crs, found.transform) == (crs, place["transform"])
        assert np.array_equal(found.read(1, masked=True).astype(int).filled(VOID), labels)
        assert found.colormap(1)[0][:3] == (9, 8, 7)
    with (
        rasterio.MemoryFile(written([result], writer=ProbabilityTiff)) as file,
        file.open() as found,
    ):
        assert found.crs == crs and np.array_equal(found.read(), np.moveaxis(shares, 2, 0))
        assert found.descriptions == tuple(each.name for each in CLASSES)


def test_the_probabilities_of_a_stack_have_their_classes_first():
    shares = RANDOM.random((3, 2, 20, 30), np.float32)
    planes = [
        [
            record(
                MICROSCOPE,
                Plane("a", "Z", (2,), (z,)),
                (20, 30),
                probabilities=np.dstack(shares[:, z]),
            )
        ]
        for z in range(2)
    ]
    data = written(*planes, writer=ProbabilityTiff)
    assert data == written(*planes, writer=ProbabilityTiff)
    assert np.array_equal(tifffile.imread(io.BytesIO(data)), shares)
    assert open_image(data).band_names == tuple(each.name for each in CLASSES)


def test_objects_are_numbers_in_16_bits_and_keep_their_classes():
    objects = RANDOM.integers(0, 300, (2, 20, 30), dtype=np.int32)
    labels = np.where(objects, 1 + (objects % np.int32([[[3]], [[5]]]) == 0), 0).astype(np.int32)
    labels[:, 0], objects[:, 0] = VOID, 0
    arrays = [{"labels": labels[z], "objects": objects[z]} for z in range(2)]
    planes = [record(plane=Plane("a", "Z", (2,), (z,)), size=(20, 30), **arrays[z]) for z in (0, 1)]
    data = written(*zip(planes))
    stored = tifffile.imread(io.BytesIO(data))
    assert stored.dtype == np.uint16 and np.array_equal(stored[:, 1:], objects[:, 1:])
    png = Pillow.open(io.BytesIO(encode_record(HEADER, planes[1])))
    assert png.mode == "I;16" and np.array_equal(png, stored[1])
    found = [*decoded(data), decode_map(np.asarray(png), mark_of(png, "a"))]
    np.testing.assert_equal(found, [*arrays, arrays[1]])


def test_several_classes_around_the_objects_become_the_background():
    arrays = {"labels": np.int32([[0, 1, 2]]), "objects": np.int32([[0, 7, 0]])}
    data = written([record(size=(1, 3), **arrays)])
    assert decoded(data)[0]["labels"].tolist() == [[3, 1, 3]]
    assert open_image(data).mark["classes"][3]["name"] == "background"


def test_a_tiff_takes_one_image():
    one = record(labels=np.zeros(SIZE, np.int32))
    with pytest.raises(DataError, match="one image or stack"):
        written([one], [Record("b", one.kind, one.geometry, one.arrays)])


def test_a_stack_in_nanometres_says_so_to_bio_formats_too():
    sections = Calibration((4.6, 4.6), "nm", 50.0)
    labels = np.zeros((4, 4), np.int32)
    data = written([record(sections, Plane("a", "Z", (2,), (0,)), (4, 4), labels=labels)])
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        assert (file.imagej_metadata["unit"], file.imagej_metadata["spacing"]) == ("nm", 50)
        assert 'PhysicalSizeZ="50.0" PhysicalSizeZUnit="nm"' in file.ome_metadata
