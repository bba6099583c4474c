"""GeoJSON and ImageJ's ROIs, in and out, against rasterio, shapely and roifile."""

import json

import numpy as np
import pytest
import shapely
import tifffile
from roifile import ImagejRoi, roiwrite

from helpers import blobs, call, refused, save
from tmseg.core.errors import DataError, SettingError
from tmseg.io.annotations import drawing, open_annotations
from tmseg.io.images.sources import open_images

rasterio = pytest.importorskip("rasterio")
from rasterio import features, warp  # noqa: E402

SIZE = 60, 90
UTM = rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)
RING = shapely.box(10, 10, 40, 40) - shapely.box(20, 20, 30, 30)
PAIR = shapely.Point(60, 20).buffer(9.3) | shapely.Point(70, 45).buffer(7.7)


def scene(path, crs="EPSG:32616", transform=UTM, pixels=None):
    path.parent.mkdir(exist_ok=True)
    layout = {"height": 60, "width": 90, "count": 1, "dtype": "uint8"}
    with rasterio.open(path, "w", crs=crs, transform=transform, **layout) as file:
        file.write(np.ones(SIZE, np.uint8) if pixels is None else pixels.astype(np.uint8), 1)
    return path


def layer(path, geometries, properties=None, **members):
    listed = [
        {"type": "Feature", "geometry": getattr(g, "__geo_interface__", g), "properties": p}
        for g, p in zip(geometries, properties or [None] * len(geometries))
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": listed, **members}))
    return path


def on_map(geometry, system):
    placed = shapely.affinity.affine_transform(geometry, UTM.to_shapely())
    return warp.transform_geom("EPSG:32616", system, placed)


def read(path, *images, **options):
    """Each key's class names and objects."""
    source = open_annotations(path, images=open_images(images), **options).source("")
    names = {each.id: each.name for each in source.header.classes} | {-1: "void"}
    maps = {key: source.load(key).arrays for key in source.keys}
    return {
        k: (np.vectorize(names.get)(a["labels"][:, :]), a["objects"][:, :]) for k, a in maps.items()
    }


def burnt(*geometries):
    return features.rasterize(zip(geometries, range(1, 99)), SIZE)


@pytest.fixture
def photo(tmp_path):
    return save(tmp_path / "a.png", np.zeros(SIZE, np.uint8))


@pytest.mark.parametrize(
    ("system", "name"),
    [
        ("EPSG:4326", None),
        ("EPSG:32616", None),
        ("EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84"),
        ("EPSG:4269", "urn:ogc:def:crs:EPSG::4269"),
        ("EPSG:32616", "urn:ogc:def:crs:EPSG:6.3:32616"),
        ("EPSG:3857", "EPSG:3857"),
    ],
)
def test_a_gis_layer_in_any_system(tmp_path, system, name):
    crs = name and {"type": "name", "properties": {"name": name}}
    path = layer(tmp_path / "fields.geojson", [on_map(g, system) for g in (RING, PAIR)], crs=crs)
    names, objects = read(path, scene(tmp_path / "a.tif"))["a"]
    assert np.array_equal(objects, burnt(RING, PAIR))
    assert np.array_equal(names == "object", objects > 0)


def test_one_layer_serves_the_tiles_that_it_reaches(tmp_path, photo):
    for name, shift in ("west", 0), ("east", 50), ("far", 5000):
        scene(
            tmp_path / f"tiles/{name}.tif",
            transform=rasterio.Affine(30, 0, UTM.c + 30 * shift, 0, -30, UTM.f),
        )
    path = layer(tmp_path / "fields.geojson", [on_map(g, "EPSG:4326") for g in (RING, PAIR)])
    found = read(path, tmp_path / "tiles")
    assert list(found) == ["east", "west"]
    assert np.array_equal(found["east"][1][:, :40], burnt(PAIR)[:, 50:])
    with pytest.raises(DataError, match="no shape lies on the image"):
        read(path, tmp_path / "tiles/far.tif")
    with pytest.raises(DataError, match="need a georeferenced image"):
        read(path, photo)
    assert "give --images" in refused("measure", path)


def test_the_class_comes_from_qupath_or_a_named_property(tmp_path, photo, monkeypatch):
    monkeypatch.setattr(drawing, "MAX_PIXELS", 100)
    shapes = [shapely.box(12, 12, 15, 15), RING, PAIR, shapely.Point(5, 5)]
    classes = [{"names": ["Tumor", "1+"]}, {"name": "Stroma", "color": [1, 2, 3]}, None, None]
    properties = [
        {"objectType": "annotation", "classification": each, "crop": crop}
        for each, crop in zip(classes, [7.0, 7, 2, 2])
    ]
    path = layer(tmp_path / "objects.json", shapes, properties)
    at = [13, 11, 25, 20, 5], [13, 11, 25, 60, 5]
    expected = ["Tumor: 1+", "Stroma", "background", "unclassified", "background"]
    for image in photo, scene(tmp_path / "a.tif"):
        assert read(path, image)["a"][0][at].tolist() == expected
    crops = open_annotations(path, images=open_images([photo]), class_property="crop")
    assert [each.id for each in crops.source("").header.classes] == [0, 2, 7]
    with pytest.raises(SettingError, match="did you mean 'crop'"):
        read(path, photo, class_property="crops")


def test_points_and_lines_alone_are_strokes(tmp_path, photo):
    shapes = [shapely.Point(3.9, 2.1), shapely.LineString([(10, 10), (19.5, 10.5)])]
    path = layer(tmp_path / "a.geojson", shapes, [{"kind": "pine"}, {"kind": "road"}])
    names = read(path, photo, class_property="kind")["a"][0]
    assert names[2, 3] == "pine" and (names[10, 10:20] == "road").all()
    assert (names != "void").sum() == 11


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, 1]]]}, r"features\[0\]"),
        ({"type": "Circle", "coordinates": [1, 1]}, r"features\[0\]"),
        ({"type": "Point", "coordinates": [1, float("inf")]}, "not a number"),
        (RING.__geo_interface__ | {"plane": {"z": 2}}, "lies at Z 3"),
    ],
)
def test_a_faulty_feature_is_named(tmp_path, photo, geometry, message):
    with pytest.raises(DataError, match=f"a.geojson: .*{message}"):
        read(layer(tmp_path / "a.geojson", [geometry]), photo)


@pytest.mark.parametrize("crs", [None, "EPSG:32616"])
def test_geojson_gives_rasterio_every_pixel_back(tmp_path, photo, crs):
    labels = blobs(np.random.default_rng(0), SIZE, 9) % 3
    labels[20:40:3, 20:40:2] = 1
    image = scene(tmp_path / "a.tif") if crs else photo
    mask, out = save(tmp_path / "mask.png", labels.astype(np.uint8)), tmp_path / "out.geojson"
    call("export", mask, "--images", image, "--format", "geojson", "-o", out)
    shapes = []
    for each in json.loads(out.read_text())["features"]:
        geometry, properties = shapely.geometry.shape(each["geometry"]), each["properties"]
        assert geometry.is_valid and shapely.get_parts(geometry)[0].exterior.is_ccw
        assert properties["classification"]["name"] == properties["name"]
        placed = warp.transform_geom("EPSG:4326", crs, geometry) if crs else geometry
        shapes.append((placed, properties["label"]))
    transform = UTM if crs else UTM.identity()
    assert np.array_equal(features.rasterize(shapes, SIZE, 9, transform=transform), labels)
    assert np.array_equal(read(out, image)["a"][0].astype(int), labels)


def square_roi(left, **options):
    return ImagejRoi.frompoints([[left, 0], [left + 5, 0], [left + 5, 5], [left, 5]], **options)


def test_rois_lie_on_their_planes(tmp_path):
    stack = np.zeros((2, 3, 2, *SIZE), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    rois = [
        square_roi(0, c=1, z=2, t=1),
        square_roi(10, z=0),
        square_roi(20, name="0002-0002-0022"),
    ]
    roiwrite(tmp_path / "RoiSet.zip", rois)
    found = read(tmp_path / "RoiSet.zip", tmp_path / "a.tif")
    numbers = [objects.max() for _, objects in found.values()]
    assert numbers == [2, 3, 0, 2, 0, 1] and (found["a@t2z3"][1] == 1).sum() == 25
    annotations = open_annotations(
        tmp_path / "RoiSet.zip", images=open_images([tmp_path / "a.tif"])
    )
    assert annotations.undrawn == {"a@t1z3", "a@t2z2"}


def test_a_folder_of_roi_sets_with_groups(tmp_path):
    (tmp_path / "rois").mkdir()
    for group, name in enumerate(["a.zip", "b_RoiSet.zip", "RoiSet_c.zip", "d.roi"], 1):
        save(tmp_path / f"images/{'abcd'[group - 1]}.png", np.zeros(SIZE, np.uint8))
        roi = square_roi(0)
        roi.group = group
        roi.tofile(tmp_path / "rois" / name)
    found = read(tmp_path / "rois", tmp_path / "images")
    assert {key: names[0, 0] for key, (names, _) in found.items()} == dict(zip("abcd", "1234"))
    (tmp_path / "rois/d.roi").write_bytes(b"Iout")
    with pytest.raises(DataError, match=r"d\.roi"):
        read(tmp_path / "rois", tmp_path / "images")


def test_roifile_reads_the_exported_set(tmp_path, photo):
    path = layer(tmp_path / "a.geojson", [RING, shapely.box(50, 5, 60, 9)])
    call("export", path, "--images", photo, "--format", "imagej", "-o", tmp_path / "RoiSet.zip")
    ring, box = ImagejRoi.fromfile(tmp_path / "RoiSet.zip")
    shell, hole = ring.coordinates(multi=True)
    assert shapely.Polygon(shell, [hole]).equals(RING)
    assert shapely.Polygon(box.coordinates()).equals(shapely.box(50, 5, 60, 9))
    assert (box.name, box.group, box.roitype.name) == ("object-2", 1, "TRACED")


def test_real_layers(data):
    files = data / "own/files"
    if not files.exists():
        pytest.skip("TMSEG_DATA has no own/files")
    shapes = json.loads((files / "geo/buildings.geojson").read_text())["features"]
    with rasterio.open(files / "geo/buildings.tif") as image:
        geometries = [each["geometry"] for each in shapes]
        expected = features.rasterize(geometries, image.shape, transform=image.transform)
    _, objects = read(files / "geo/buildings.geojson", files / "geo/buildings.tif")["buildings"]
    assert np.array_equal(objects > 0, expected) and objects.max() == len(shapes)
    _, eggs = read(files / "rois/RoiSet.zip", files / "rois/eggs.jpg")["eggs"]
    assert len(np.unique(eggs)) == 121


@pytest.fixture
def bodies(tmp_path):
    """A calibrated stack in which object 7 runs through two planes and touches object 300."""
    objects = np.zeros((3, *SIZE), np.uint16)
    objects[:2, 10:30, 10:30], objects[1, 10:30, 30:50] = 7, 300
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 2}
    for name in "bodies.tif", "volume.tif":
        tifffile.imwrite(
            tmp_path / name, objects, imagej=True, resolution=(4, 4), metadata=metadata
        )
    return objects


@pytest.mark.parametrize("output", ["a.geojson", "RoiSet.zip", "geojson/", "imagej/"])
def test_a_stack_is_one_file_and_its_objects_keep_their_numbers(tmp_path, bodies, output):
    format = "geojson" if "geojson" in output else "imagej"
    command = "export", tmp_path / "bodies.tif", "--objects", "--format", format
    call(*command, "-o", f"{tmp_path}/{output}")
    found = read(tmp_path / output, tmp_path / "bodies.tif")
    assert np.array_equal([objects for _, objects in found.values()], bodies)
    if output == "RoiSet.zip":
        assert [roi.position for roi in ImagejRoi.fromfile(tmp_path / output)] == [1, 2, 2]


def test_a_stack_goes_to_labelme_plane_by_plane(tmp_path, bodies):
    options = "--objects", "--images", tmp_path / "volume.tif", "--format", "labelme"
    call("export", tmp_path / "bodies.tif", *options, "-o", tmp_path / "out")
    assert sorted(p.name for p in tmp_path.glob("out/*.png")) == [f"bodies@z{n}.png" for n in "123"]
    found = read(tmp_path / "out", tmp_path / "bodies.tif")
    assert np.array_equal([objects > 0 for _, objects in found.values()], bodies > 0)


def test_tiff_has_the_images_axes_and_place(tmp_path, bodies):
    call(
        "export", tmp_path / "bodies.tif", "--objects", "--format", "tiff", "-o", tmp_path / "o.tif"
    )
    with tifffile.TiffFile(tmp_path / "o.tif") as file:
        assert np.array_equal(file.asarray(), bodies) and file.imagej_metadata["spacing"] == 2
    path = layer(tmp_path / "fields.geojson", [on_map(RING, "EPSG:4326")])
    mask = save(tmp_path / "a.png", burnt(RING).astype(np.uint8))
    for labels in path, mask:
        options = "--images", scene(tmp_path / "a.tif"), "--format", "tiff"
        call("export", labels, *options, "-o", f"{tmp_path}/{labels.stem}/")
        with rasterio.open(tmp_path / labels.stem / "a.tif") as file:
            assert (file.crs.to_epsg(), file.transform) == (32616, UTM)
            assert np.array_equal(file.read(1), burnt(RING))
