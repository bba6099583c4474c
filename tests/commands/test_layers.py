"""GeoJSON and ImageJ's ROIs, in and out, against rasterio, shapely and roifile."""

import csv
import json
import zipfile

import numpy as np
import pytest
import shapely
import tifffile
from roifile import ROI_TYPE, ImagejRoi, roiwrite

import tmseg
from helpers import blobs, call, refused, run, save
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


def named(system):
    return {"type": "name", "properties": {"name": system}}


@pytest.mark.parametrize(
    "name",
    [
        "urn:ogc:def:crs,crs:EPSG::32616,crs:EPSG::5703",
        "EPSG:32616+5703",
        "crs-compound?1=def/crs/EPSG/0/32616&2=def/crs/EPSG/0/5703",
    ],
)
def test_a_compound_system_counts_by_its_horizontal_part(tmp_path, name):
    ring = shapely.force_3d(shapely.geometry.shape(on_map(RING, "EPSG:32616")), 120)
    path = layer(tmp_path / "a.geojson", [ring], crs=named(name))
    for crs in "EPSG:32616", "EPSG:32616+5703":
        assert np.array_equal(read(path, scene(tmp_path / "a.tif", crs))["a"][1], burnt(RING))


def exported_again(tmp_path, image, mask):
    """The geometries that a mask on the image is exported as. They must give the mask back."""
    path, out = save(tmp_path / "mask.png", np.uint8(mask)), tmp_path / "out.geojson"
    call("export", path, "--keep", 1, "--images", image, "--format", "geojson", "-o", out)
    assert np.array_equal(read(out, image)["a"][1] > 0, mask)
    return shapely.get_parts(shapely.from_geojson(out.read_text()))


@pytest.mark.parametrize("crs", ['LOCAL_CS["Trench",UNIT["metre",1]]', None])
def test_a_local_grid_has_its_own_coordinates(tmp_path, crs):
    grid = rasterio.Affine(0.5, 0, 10, 0, -0.5, 40)
    image = scene(tmp_path / "a.tif", crs, grid)
    ring = shapely.affinity.affine_transform(RING, grid.to_shapely())
    assert np.array_equal(read(layer(tmp_path / "a.geojson", [ring]), image)["a"][1], burnt(RING))
    assert exported_again(tmp_path, image, burnt(RING))[0].equals(ring)
    qupaths = layer(tmp_path / "a.geojson", [RING], [{"objectType": "annotation"}])
    assert np.array_equal(read(qupaths, image)["a"][1], burnt(RING))


@pytest.mark.parametrize(
    ("crs", "place", "step", "box"),
    [
        ("EPSG:32632", (9, 50), 10, (8.5, 50, 9.5, 51)),
        ("EPSG:32632", (9, 50), 10, (-180, 50, 180, 90)),
        ("EPSG:3413", (0, 90), 30_000, (-100, 84, 100, 86)),
        ("EPSG:32660", (180, 50), 10, (-180, 49, -179, 50)),
        ("EPSG:32660", (180, 50), 10, (179.998, 49, 180.002, 50)),
        ("EPSG:4326", (204, 20), 0.001, (-155.99, 19.98, -155.97, 20.01)),
        ("EPSG:4269", (204, 20), 0.001, (-155.99, 19.98, -155.97, 20.01)),
        ("EPSG:4326", (-156, 20), 0.001, (204.01, 19.98, 204.03, 20.01)),
        ("EPSG:4326", (180, 0), 4, (-20, -20, 40, 40)),
    ],
)
def test_a_box_in_degrees_covers_the_pixels_within_those_degrees(tmp_path, crs, place, step, box):
    is_geographic = rasterio.CRS.from_string(crs).is_geographic
    (x,), (y,) = zip(place) if is_geographic else warp.transform("EPSG:4326", crs, *zip(place))
    grid = rasterio.Affine(step, 0, x - 45 * step, 0, -step, y + 30 * step)
    image = scene(tmp_path / "a.tif", crs, grid)
    centres = (np.indices(SIZE)[::-1].reshape(2, -1).T + 0.5) * (step, -step) + (grid.c, grid.f)
    east, north = (
        centres.T if is_geographic else np.array(warp.transform(crs, "EPSG:4326", *centres.T))
    )
    inside = ((east - box[0]) % 360 < box[2] - box[0]) & (box[1] < north) & (north < box[3])
    found = read(layer(tmp_path / "a.geojson", [shapely.box(*box)]), image)["a"][1] > 0
    assert inside.sum() > 100 and np.array_equal(found.ravel(), inside)
    west = shapely.bounds(exported_again(tmp_path, image, found))[:, 0]
    assert ((west >= -180) & (west < 180)).all()


@pytest.mark.parametrize("side", ["a.npz", "b.npz", "b.tif"])
def test_truth_from_another_place_is_refused_in_any_file(tmp_path, side):
    for name, east in ("a", UTM.c), ("b", UTM.c + 300):
        grid = rasterio.Affine(30, 0, east, 0, -30, UTM.f)
        scene(tmp_path / f"{name}/x.tif", transform=grid, pixels=burnt(RING))
        for suffix in "npz", "tif":
            run("relabel", name, "--map", "1=ring", "-o", f"{name}.{suffix}", cwd=tmp_path)
    labels, truth = (side, "b.tif") if side == "a.npz" else ("a.tif", side)
    assert "grid" in refused("evaluate", labels, "--truth", truth, cwd=tmp_path)


def test_a_shape_that_crosses_itself_keeps_both_loops(tmp_path):
    bow = shapely.Polygon([(2, 2), (85, 51), (85, 2), (2, 51)])
    path = layer(tmp_path / "a.geojson", [on_map(bow, "EPSG:4326")])
    assert (read(path, scene(tmp_path / "a.tif"))["a"][1] != burnt(bow)).sum() <= 2


@pytest.mark.parametrize("kind", ["cell", "detection", "annotation"])
def test_the_annotations_that_cells_were_sought_in_are_no_cells(tmp_path, photo, kind):
    cells = [shapely.box(x, 10, x + 8, 18) for x in (4, 20, 36)]
    parent, empty = shapely.box(2, 2, 42, 50), shapely.box(50, 2, 88, 30)
    by_hand = shapely.box(60, 40, 70, 50)
    kinds = [{"objectType": each} for each in [kind] * 3 + ["annotation"] * 3]
    path = layer(tmp_path / "a.geojson", [*cells, parent, empty, by_hand], kinds)
    with pytest.raises(DataError, match="give qupath_regions drop"):
        read(path, photo)
    assert np.array_equal(read(path, photo, qupath_regions="drop")["a"][1], burnt(*cells, by_hand))
    table = run("measure", path, "--images", photo, "--per", "region", "--qupath-regions", "keep")
    assert len(table.splitlines()) == 1 + 6


@pytest.mark.parametrize("region", [None, {"name": "Region*"}])
def test_regions_that_the_file_shows_to_be_such_need_no_option(tmp_path, photo, region):
    cells = [shapely.box(x, 10, x + 8, 18) for x in (4, 20, 36)]
    # With no class of its own, a region in which nothing was found would be in doubt.
    regions = [shapely.box(2, 2, 42, 50), *[shapely.box(50, 2, 88, 30)] * bool(region)]
    by_hand = shapely.box(60, 40, 70, 50)
    kinds = [{"objectType": "cell"}] * 3 + [{"objectType": "annotation"}]
    kinds += [{"objectType": "annotation", "classification": region}] * len(regions)
    path = layer(tmp_path / "a.geojson", [*cells, by_hand, *regions], kinds)
    assert np.array_equal(read(path, photo)["a"][1], burnt(*cells, by_hand))


def test_annotations_of_classes_may_lie_in_one_another(tmp_path, photo):
    shapes = [shapely.box(2, 2, 42, 50), shapely.box(4, 4, 8, 8), shapely.box(14, 4, 18, 8)]
    names = "Stroma", "Tumor", "Tumor"
    kinds = [{"objectType": "annotation", "classification": {"name": name}} for name in names]
    assert np.array_equal(
        read(layer(tmp_path / "a.json", shapes, kinds), photo)["a"][1], burnt(*shapes)
    )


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


def test_rois_that_lie_over_one_another_are_one_body(tmp_path):
    image = film(tmp_path / "a.tif", "ZYX", 3)
    rois = [square_roi(left, z=z, name=f"{left}-{z}") for left, z in ((0, 0), (1, 1), (20, 1))]
    roiwrite(tmp_path / "RoiSet.zip", rois)
    options = {"images": image, "per": "region"}
    for numbering, sizes in (None, [25, 50]), ("stack", [25, 25, 25]):
        rows = tmseg.measure(tmp_path / "RoiSet.zip", **options, numbering=numbering)
        assert sorted(row["pixels"] for row in rows) == sizes


def film(path, axes, *lengths):
    tifffile.imwrite(path, np.zeros((*lengths, *SIZE), "u1"), imagej=True, metadata={"axes": axes})
    return path


@pytest.mark.parametrize("position", [{"t": 2}, {"z": 2}, {"position": 2}, {"z": 0, "t": 2}])
def test_a_roi_keeps_its_frame_in_and_out(tmp_path, position):
    image, out = film(tmp_path / "a.tif", "TYX", 4), tmp_path / "out.zip"
    square_roi(10, **position).tofile(tmp_path / "a.roi")
    call("export", tmp_path / "a.roi", "--images", image, "--format", "imagej", "-o", out)
    (roi,) = ImagejRoi.fromfile(out)
    assert roi.t_position == 3 and roi.name == "0003-0002-0012 object-t3-1"
    assert [(objects > 0).sum() for _, objects in read(out, image).values()] == [0, 0, 25, 0]


@pytest.mark.parametrize(("channels", "pages"), [(1, [1, 3, 3, 0]), (2, [2, 5, 6, 0])])
def test_each_point_lies_on_its_own_plane(tmp_path, channels, pages):
    roi = ImagejRoi.frompoints([[1, 0], [2, 0], [3, 0], [4, 0]])
    roi.roitype, roi.position = ROI_TYPE.POINT, -2
    roi.counters, roi.counter_positions = np.zeros(4, "u1"), np.array(pages, "u4")
    roi.tofile(tmp_path / "a.roi")
    found = read(tmp_path / "a.roi", film(tmp_path / "a.tif", "ZCYX", 3, channels))
    marked = [np.flatnonzero(names != "void").tolist() for names, _ in found.values()]
    assert marked == [[1, 4], [4], [2, 3, 4]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_rois_count_from_a_tiffs_stored_rows(tmp_path, orientation):
    stored, image, out = np.zeros(SIZE, np.uint8), tmp_path / "a.tif", tmp_path / "out.zip"
    stored[:5, 70:75] = 200
    tifffile.imwrite(image, stored, extratags=[(274, "H", 1, orientation, True)])
    square_roi(70).tofile(tmp_path / "a.roi")
    table = run("measure", tmp_path / "a.roi", "--images", image, "--per", "region").decode()
    (row,) = csv.DictReader(table.splitlines())
    assert (float(row["mean_intensity"]), row["pixels"]) == (200, "25")
    call("export", tmp_path / "a.roi", "--images", image, "--format", "imagej", "-o", out)
    assert shapely.Polygon(ImagejRoi.fromfile(out)[0].coordinates()).bounds == (70, 0, 75, 5)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_roi_set_is_read_or_named(tmp_path, photo, method):
    path, random = tmp_path / "a.zip", np.random.default_rng(0)
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("a.roi", square_roi(10).tobytes())
    whole, images, refusals = path.read_bytes(), open_images([photo]), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + random.bytes(1) + whole[at + 1 :])
        try:
            list(open_annotations(path, images=images).source(""))
        except DataError as error:
            refusals += 1
            assert "a.zip" in error.message
    assert refusals > 50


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
    options = "--images", tmp_path / "bodies.tif", "--per", "region"
    table = csv.DictReader(run("measure", tmp_path / output, *options).decode().splitlines())
    assert [row["pixels"] for row in table] == ["800", "400"]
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
