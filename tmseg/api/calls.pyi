# Written by scripts/write_stub.py, from the commands' options. Do not edit it.

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, overload

from numpy import ndarray
from PIL.Image import Image

from tmseg.report.scores import Scores
from tmseg.segmenters.base import Segmenter
from tmseg.segmenters.classes import ClassSegmenter

CALLS: dict[str, str]

def compare(
    files: Sequence[Scores | str | PathLike[str]] | Mapping[str, Scores | str | PathLike[str]],
    *,
    format: Literal["text", "markdown", "latex", "csv", "json"] | None = None,
    json: bool = False,
    scores: str | float | Sequence[Any] | None = None,
    plot: str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> dict[str, Any]:
    """Score files, or results of `evaluate`, side by side: what `compare --json` prints.

    Args:
        format: The table's form. Default: text, or by the ending of -o.
        json: The same as format json.
        scores: The table's scores. Default: all.
        plot: Draw precision and recall: FILE.png, .pdf or .svg.
        output: FILE.txt, .md, .tex, .csv or .json.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> ours, flipped = (tmseg.evaluate(each, labels) for each in (labels, labels[:, ::-1]))
        >>> compared = tmseg.compare({"ours": ours, "flipped": flipped}, output="table.md")
    """

def evaluate(
    labels: ndarray
    | str
    | PathLike[str]
    | Sequence[ndarray | str | PathLike[str]]
    | Mapping[str, ndarray | str | PathLike[str]],
    truth: ndarray
    | str
    | PathLike[str]
    | Sequence[ndarray | str | PathLike[str]]
    | Mapping[str, ndarray | str | PathLike[str]],
    *,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    kind: Literal["labels", "boundaries"] | None = None,
    names: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    class_property: str | None = None,
    qupath_regions: Literal["keep", "drop"] | None = None,
    numbering: Literal["stack", "plane"] | None = None,
    axes: str | None = None,
    patch: int = 1,
    void: str | float | Sequence[Any] | None = None,
    shared_ids: bool = False,
    truth_kind: Literal["labels", "boundaries"] | None = None,
    truth_void: str | float | Sequence[Any] | None = None,
    truth_numbering: Literal["stack", "plane"] | None = None,
    truth_suffix: str | None = None,
    suffix: str | None = None,
    annotator: str | None = None,
    match: Literal["none", "one-to-one", "many-to-one"] | None = None,
    objects: bool = False,
    thresholds: int = 99,
    tolerance: float = 0.0075,
    nms: bool = False,
    nms_radius: int = 1,
    boundary_scores: Literal["auto", "yes", "no"] = "auto",
    output: str | PathLike[str] | None = None,
    official: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    compare: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    require: str | float | Sequence[Any] | None = None,
    baseline: str | PathLike[str] | None = None,
    margin: float = 0.0,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> Scores:
    """Score labels or boundary maps as `tmseg evaluate` does.

    Each side is an array, a file, a folder, or a list or mapping of arrays or files. Arrays in a
    list have the keys "0", "1" and so on. Class scores need `shared_ids`, `names` or `match`,
    unless tmseg made the labels. A gate that fails raises `GateError`.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        kind: What a grey PNG holds, where it could be either.
        names: Class list: a name a line, a table, a labelmap.txt or a YOLO data.yaml.
        class_property: The GeoJSON or ROI property that holds the class.
        qupath_regions: Whether annotations that may enclose objects count.
        numbering: Whether objects' numbers in Z hold for a stack or a plane.
        axes: The axes of a TIFF or array that does not state them.
        patch: Cell side in another tool's label PNGs, in pixels.
        void: What means 'no label' in label files. It may be repeated. Default: 255 among small
            ids.
        shared_ids: An id means the same in every label PNG.
        truth: Folder of masks or annotations, paired by key; a COCO file; or one mask.
        truth_kind: What truth PNGs hold. Default: decided for the whole set.
        truth_void: What means 'no label' in the truth. It may be repeated. Default: void.
        truth_numbering: What a number in the truth holds for.
        truth_suffix: What follows the key in truth files.
        suffix: An ending of the keys that the truth lacks.
        annotator: Keep only this annotator's subfolder.
        match: How labels meet classes.  [default: none; one-to-one for unnamed topics]
        objects: Score objects: other tools' masks number them.
        thresholds: Evenly spaced thresholds between 0 and 1.
        tolerance: Match distance, as a share of the diagonal.
        nms: Suppress non-maxima first, as edge detection papers do.
        nms_radius: Reach of nms, in pixels; 4 for NYUD.
        boundary_scores: Whether to match boundaries; 'auto' does not for named classes.
        output: Also write FILE.json, or FILE.csv with a row per image.
        official: Write the benchmark's eval_*.txt here.
        plot: Draw precision and recall: FILE.png, .pdf or .svg.
        compare: Add this file's curve to plot.
        require: Exit 3 unless, say, 'ari>=0.3'.
        baseline: Exit 3 if a score is worse than in this JSON.
        margin: Loss that baseline allows.
        scheduler: Run on this Dask cluster.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.evaluate(labels, truth=labels).scores["ari"]
        1.0
    """

def export(
    labels: ndarray
    | str
    | PathLike[str]
    | Sequence[ndarray | str | PathLike[str]]
    | Mapping[str, ndarray | str | PathLike[str]],
    output: str | PathLike[str],
    *,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    kind: Literal["labels", "boundaries"] | None = None,
    names: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    class_property: str | None = None,
    qupath_regions: Literal["keep", "drop"] | None = None,
    numbering: Literal["stack", "plane"] | None = None,
    axes: str | None = None,
    patch: int = 1,
    void: str | float | Sequence[Any] | None = None,
    shared_ids: bool = False,
    objects: bool = False,
    images: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    max_side: int = 512,
    bands: str | float | Sequence[Any] | None = None,
    format: Literal[
        "coco", "labelme", "yolo", "geojson", "imagej", "voc", "cutouts", "tiff"
    ] = "coco",
    tolerance: float | None = None,
    min_area: int | None = None,
    keep: str | float | Sequence[Any] = (),
    plain: bool = False,
    per: Literal["region", "class"] | None = None,
    val_share: float | None = None,
    clean: bool = False,
    resume: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> None:
    """Write labels for another tool, as `tmseg export` does.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        kind: What a grey PNG holds, where it could be either.
        names: Class list: a name a line, a table, a labelmap.txt or a YOLO data.yaml.
        class_property: The GeoJSON or ROI property that holds the class.
        qupath_regions: Whether annotations that may enclose objects count.
        numbering: Whether objects' numbers in Z hold for a stack or a plane.
        axes: The axes of a TIFF or array that does not state them.
        patch: Cell side in another tool's label PNGs, in pixels.
        void: What means 'no label' in label files. It may be repeated. Default: 255 among small
            ids.
        shared_ids: An id means the same in every label PNG.
        objects: Other tools' masks number objects.
        images: The images: a folder or file.
        max_side: Work on a copy no longer than this; 0 for full size.
        bands: The bands to use, counted from 1.
        format: The format to write.
        tolerance: How far a polygon may stray, in pixels. Default: 1 in labelme and yolo, else 0.
        min_area: Regions of fewer pixels get no shape. Default: 4 in labelme, 4 or 16 in yolo, else
            1.
        keep: The classes to write, by name or id.
        plain: Cut out masks of 0 and 255 instead of RGBA pictures.
        per: Write each object or connected piece, or each whole class. Default: region in coco,
            class in cutouts.
        val_share: The share of the images held out for validation.
        output: FOLDER/, or FILE.json, FILE.geojson, FILE.zip or FILE.tif.
        clean: Remove the folder's other results.
        resume: Do only the images that are new or have changed.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.export(labels, "outlines.json", format="coco")
    """

def fit(
    images: ndarray
    | Image
    | str
    | PathLike[str]
    | Sequence[ndarray | Image | str | PathLike[str]]
    | Mapping[str, ndarray | Image | str | PathLike[str]],
    *,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    skip_bad: bool = False,
    max_side: int = 512,
    bands: str | float | Sequence[Any] | None = None,
    axes: str | None = None,
    crop: str | float | Sequence[Any] | None = None,
    objects: bool = False,
    method: Literal["topics", "gmm", "contours"] = "topics",
    model: str | PathLike[str] | Segmenter | None = None,
    save_model: str | PathLike[str] | None = None,
    features: Literal["filterbank", "texture", "dinov2", "source", "local"] | None = None,
    topics: int | Literal["auto"] = 5,
    iterations: int | None = None,
    topics_of: Literal["tokens", "words"] | None = None,
    sampler: Literal["lda", "slda"] = "slda",
    mask: bool = False,
    refine: Literal["regions", "images", "none"] | None = None,
    words: int | None = None,
    patch: int | None = None,
    classes: str | float | Sequence[Any] = "4-7",
    sample: float = 0.1,
    threshold: float | None = None,
    count: int | None = None,
    scale: float | None = None,
    diameter: str | float | Sequence[Any] | None = None,
    weights: str | PathLike[str] | None = None,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> Segmenter:
    """The model that `segment` would label these images with, to `predict` with or to `save`.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        skip_bad: Leave out unreadable images, and say which.
        max_side: Work on a copy no longer than this; 0 for full size.
        bands: The bands to use, counted from 1.
        axes: The axes of a TIFF or array that does not state them.
        crop: Only this part of each image counts; the rest is void.
        objects: Find objects to count, with the shipped network and no labels.
        method: The pipeline.
        model: Apply a saved model: learnt, topics or a tagger.
        save_model: Keep the model in FILE.npz.
        features: topics: dinov2, texture, filterbank; gmm: texture, source; contours: dinov2,
            local. Default: dinov2; texture for gmm.
        topics: Number of topics T, or 'auto' to choose it without truth.
        iterations: Sweeps of a topic model of words. Default: 100.
        topics_of: What topics are made of.  [default: tokens with dinov2; otherwise words]
        sampler: The model of topics of words.
        mask: Mask the topic labels; a [mask] table in config turns it on.
        refine: Vote topic labels inside contour regions, or move them onto the images' edges.
            [default: images; regions without dinov2, or with threshold or count]
        words: Number of visual words.  [default: 200; 400 for dinov2; no more than patches]
        patch: Side of a patch, in pixels.  [default: 6; 10 for dinov2]
        classes: Number of classes K, or a range LOW-HIGH to choose from.
        sample: Share of each superpixel's pixels to fit on.
        threshold: Merge across boundaries up to this strength.
        count: Cut into this many regions.
        scale: These images are so many times as magnified as those that the model learnt from.
            Default: by the files' pixel sizes, or measured.
        diameter: The objects' usual size, in pixels or with a unit such as 12um. Default: measured
            on each image.
        weights: DINOv2 model: a Hugging Face name or a folder. Default: facebook/dinov2-small.
        device: Where DINOv2 runs.
        scheduler: Run on this Dask cluster.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> model = tmseg.fit([photo], method="gmm", classes=2)
        >>> model.predict(photo).shape
        (90, 160)
    """

def learn(
    images: ndarray
    | Image
    | str
    | PathLike[str]
    | Sequence[ndarray | Image | str | PathLike[str]]
    | Mapping[str, ndarray | Image | str | PathLike[str]],
    truth: ndarray
    | str
    | PathLike[str]
    | Sequence[ndarray | str | PathLike[str]]
    | Mapping[str, ndarray | str | PathLike[str]],
    *,
    progress: Callable[[float], object] | None = None,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    skip_bad: bool = False,
    max_side: int | None = None,
    bands: str | float | Sequence[Any] | None = None,
    axes: str | None = None,
    crop: str | float | Sequence[Any] | None = None,
    truth_kind: Literal["labels", "boundaries"] | None = None,
    truth_void: str | float | Sequence[Any] | None = None,
    truth_numbering: Literal["stack", "plane"] | None = None,
    truth_suffix: str | None = None,
    suffix: str | None = None,
    annotator: str | None = None,
    qupath_regions: Literal["keep", "drop"] | None = None,
    class_property: str | None = None,
    names: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    void: str | float | Sequence[Any] | None = None,
    features: Literal["dinov2", "texture"] = "dinov2",
    tokens: int | None = None,
    steps: int | None = None,
    objects: bool = False,
    weights: str | PathLike[str] | None = None,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    output: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> ClassSegmenter:
    """Learn classes from masks or strokes, as `tmseg learn` does.

    Each side is an array, a file, a folder, or a list or mapping of arrays or files. In a mask,
    -1 means not labelled, as does 255 among small ids. The model has `predict`, `predict_proba`,
    `save`, and each class's held-out IoU in `ious`. `progress` is told the share of the training
    that is done, and may raise to cancel.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        skip_bad: Leave out unreadable images, and say which.
        max_side: Work on a copy no longer than this; 0 for full size. Default: full size, or for a
            large image the least that keeps every class.
        bands: The bands to use, counted from 1.
        axes: The axes of a TIFF or array that does not state them.
        crop: Only this part of each image counts; the rest is void.
        truth: Folder of masks or annotations, paired by key; a COCO file; or one mask.
        truth_kind: What truth PNGs hold. Default: decided for the whole set.
        truth_void: What means 'no label' in the truth. It may be repeated. Default: void.
        truth_numbering: What a number in the truth holds for.
        truth_suffix: What follows the key in truth files.
        suffix: An ending of the keys that the truth lacks.
        annotator: Keep only this annotator's subfolder.
        qupath_regions: Whether annotations that may enclose objects count.
        class_property: The GeoJSON or ROI property that holds the class.
        names: Class list: a name a line, a table, a labelmap.txt or a YOLO data.yaml.
        void: What means 'no label' in label files. It may be repeated. Default: 255 among small
            ids.
        features: What describes the image; texture needs no download.
        tokens: Tokens in an image of classes: more are slower and finer.  [default: 1200 or more]
        steps: Steps of training: more are slower and finer.  [default: up to 200; 150 for objects]
        objects: Learn to tell objects apart, from masks that number them.
        weights: DINOv2 model: a Hugging Face name or a folder. Default: facebook/dinov2-small.
        device: Where DINOv2 runs.
        output: FILE.npz.
        scheduler: Run on this Dask cluster.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> mask = (photo > 150).astype(int)
        >>> model = tmseg.learn(photo, mask, features="texture", steps=10)
        >>> model.predict(photo).shape
        (90, 160)
    """

def load(
    path: str | PathLike[str],
    *,
    max_side: int = 512,
    bands: str | float | Sequence[Any] | None = None,
    axes: str | None = None,
    method: Literal["topics", "gmm", "contours"] = "topics",
    mask: bool = False,
    refine: Literal["regions", "images", "none"] | None = None,
    threshold: float | None = None,
    count: int | None = None,
    scale: float | None = None,
    diameter: str | float | Sequence[Any] | None = None,
    weights: str | PathLike[str] | None = None,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> Segmenter:
    """A saved model, or the shipped tagger 'local' or 'dinov2', as `segment --model` applies it.

    Args:
        max_side: Work on a copy no longer than this; 0 for full size.
        bands: The bands to use, counted from 1.
        axes: The axes of a TIFF or array that does not state them.
        method: The pipeline.
        mask: Mask the topic labels; a [mask] table in config turns it on.
        refine: Vote topic labels inside contour regions, or move them onto the images' edges.
            [default: images; regions without dinov2, or with threshold or count]
        threshold: Merge across boundaries up to this strength.
        count: Cut into this many regions.
        scale: These images are so many times as magnified as those that the model learnt from.
            Default: by the files' pixel sizes, or measured.
        diameter: The objects' usual size, in pixels or with a unit such as 12um. Default: measured
            on each image.
        weights: DINOv2 model: a Hugging Face name or a folder. Default: facebook/dinov2-small.
        device: Where DINOv2 runs.
        scheduler: Run on this Dask cluster.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> int(tmseg.load("local", count=3).predict(photo).max())
        2
    """

def measure(
    labels: ndarray
    | str
    | PathLike[str]
    | Sequence[ndarray | str | PathLike[str]]
    | Mapping[str, ndarray | str | PathLike[str]],
    *,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    kind: Literal["labels", "boundaries"] | None = None,
    names: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    class_property: str | None = None,
    qupath_regions: Literal["keep", "drop"] | None = None,
    numbering: Literal["stack", "plane"] | None = None,
    axes: str | None = None,
    patch: int = 1,
    void: str | float | Sequence[Any] | None = None,
    shared_ids: bool = False,
    objects: bool = False,
    images: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    max_side: int = 512,
    bands: str | float | Sequence[Any] | None = None,
    pixel_size: str | float | Sequence[Any] | None = None,
    keep: str | float | Sequence[Any] = (),
    min_area: str | float | Sequence[Any] = 0,
    min_size: str | float | Sequence[Any] = 0,
    drop_edge: bool = False,
    per: Literal["image", "region", "section", "parent", "track", "set"] = "image",
    size: Literal[
        "equivalent_diameter",
        "feret_max",
        "feret_min",
        "major_axis",
        "minor_axis",
        "length",
        "width",
        "max_width",
        "local_width",
        "perimeter",
        "outline_length",
        "box_width",
        "box_height",
        "sphere_diameter",
        "longest_axis",
        "middle_axis",
        "shortest_axis",
        "area",
        "surface_area",
        "volume",
        "pixels",
        "circularity",
        "solidity",
        "sphericity",
    ]
    | None = None,
    percentiles: str | float | Sequence[Any] = (10, 50, 90),
    weight: Literal["number", "area", "volume"] = "number",
    area_unit: Literal["nm2", "um2", "mm2", "cm2", "m2", "ha", "km2"] | None = None,
    local_background: str | float | Sequence[Any] = 0,
    versus: str | float | Sequence[Any] | None = None,
    within: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    groups: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    replicates: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    truth: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    truth_void: str | float | Sequence[Any] | None = None,
    truth_numbering: Literal["stack", "plane"] | None = None,
    truth_suffix: str | None = None,
    suffix: str | None = None,
    annotator: str | None = None,
    windows: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    plot_of: str | float | Sequence[Any] | None = None,
    output: str | PathLike[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> list[dict[str, Any]]:
    """The rows of `tmseg measure`, each a mapping from column to value. A blank is None.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        kind: What a grey PNG holds, where it could be either.
        names: Class list: a name a line, a table, a labelmap.txt or a YOLO data.yaml.
        class_property: The GeoJSON or ROI property that holds the class.
        qupath_regions: Whether annotations that may enclose objects count.
        numbering: Whether objects' numbers in Z hold for a stack or a plane.
        axes: The axes of a TIFF or array that does not state them.
        patch: Cell side in another tool's label PNGs, in pixels.
        void: What means 'no label' in label files. It may be repeated. Default: 255 among small
            ids.
        shared_ids: An id means the same in every label PNG.
        objects: Other tools' masks number objects.
        images: The images: a folder or file.
        max_side: Work on a copy no longer than this; 0 for full size.
        bands: The bands to use, counted from 1.
        pixel_size: Side of a pixel, such as 0.65 or 2.5nm, or WIDTHxHEIGHTxDEPTH; 1 gives pixels.
            Default: as the files state it.
        keep: Only regions of this class, by name or id.
        min_area: Leave out regions under this area: pixels, or 20um2, or for bodies 50um3.
        min_size: Leave out regions under this equivalent diameter: pixels, or 5um.
        drop_edge: Leave out regions that reach the image's edge.
        per: A row for each class of an image; for each region, or body of a stack; for each section
            of a body; for each parent; for each track; or for each class of the whole set.
        size: The column whose distribution per set and plot give, such as minor_axis; or
            local_width, for the width all along the lines. Default: equivalent_diameter, or for
            bodies sphere_diameter.
        percentiles: The percentiles of that size. Default: 10,50,90.
        weight: What a region counts for in those.
        area_unit: The unit of areas. Default: the square of the unit of length.
        local_background: Subtract from a region's intensities the mean of a ring this wide: pixels,
            or 2um.
        versus: Give each other group's difference from this one.
        within: Labels of the parents that hold the regions.
        groups: CSV file with the columns image and group; or 'folders', for each image's top
            folder.
        replicates: The same for replicates, such as wells: a column replicate, or each image's
            folder.
        truth: True masks of some of the images, or FILE.csv of checked points.
        truth_void: What means 'no label' in the truth. It may be repeated. Default: void.
        truth_numbering: What a number in the truth holds for.
        truth_suffix: What follows the key in truth files.
        suffix: An ending of the keys that the truth lacks.
        annotator: Keep only this annotator's subfolder.
        windows: The windows of a map in which truth is complete.
        plot: Also draw the size distributions: FILE.png, FILE.svg or FILE.pdf.
        plot_of: Draw this figure of per set by group instead, such as count_per_image.
        output: FILE.csv.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> [row["area"] for row in tmseg.measure(labels, per="region", keep=1)]
        [4.0, 2.0]
    """

def objects(
    labels: ndarray
    | str
    | PathLike[str]
    | Sequence[ndarray | str | PathLike[str]]
    | Mapping[str, ndarray | str | PathLike[str]],
    *,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    names: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    class_property: str | None = None,
    qupath_regions: Literal["keep", "drop"] | None = None,
    numbering: Literal["stack", "plane"] | None = None,
    axes: str | None = None,
    patch: int = 1,
    void: str | float | Sequence[Any] | None = None,
    shared_ids: bool = False,
    objects: bool = False,
    keep: str | float | Sequence[Any] = (),
    split: bool | None = None,
    min_area: str | float | Sequence[Any] = 1,
    grow: str | float | Sequence[Any] = 0,
    pixel_size: str | float | Sequence[Any] | None = None,
    output: str | PathLike[str] | None = None,
    clean: bool = False,
    resume: bool = False,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> Any:
    """Number the objects in class labels as `tmseg objects` does: from 1, with 0 around them.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        names: Class list: a name a line, a table, a labelmap.txt or a YOLO data.yaml.
        class_property: The GeoJSON or ROI property that holds the class.
        qupath_regions: Whether annotations that may enclose objects count.
        numbering: Whether objects' numbers in Z hold for a stack or a plane.
        axes: The axes of a TIFF or array that does not state them.
        patch: Cell side in another tool's label PNGs, in pixels.
        void: What means 'no label' in label files. It may be repeated. Default: 255 among small
            ids.
        shared_ids: An id means the same in every label PNG.
        objects: Other tools' masks number objects.
        keep: The classes to count.  [default: all but the background]
        split: Cut touching objects apart at their necks. Default: yes, unless numbered objects are
            to grow.
        min_area: Drop objects of fewer pixels, or under a size such as 20um2 or 50um3.
        grow: Grow each object by N pixels, or a length such as 2um, until it meets another.
        pixel_size: Side of a pixel, such as 0.65um, or WIDTHxHEIGHTxDEPTH. Default: as the files
            state it.
        output: FILE.npz, FILE.png, FILE.tif or FOLDER/.
        clean: Remove the folder's other results.
        resume: Do only the images that are new or have changed.
        scheduler: Run on this Dask cluster.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.objects(labels).tolist()
        [[1, 1, 0, 2], [1, 1, 0, 2]]
    """

def relabel(
    labels: ndarray
    | str
    | PathLike[str]
    | Sequence[ndarray | str | PathLike[str]]
    | Mapping[str, ndarray | str | PathLike[str]]
    | Segmenter,
    *,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    names: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    class_property: str | None = None,
    qupath_regions: Literal["keep", "drop"] | None = None,
    numbering: Literal["stack", "plane"] | None = None,
    axes: str | None = None,
    patch: int = 1,
    void: str | float | Sequence[Any] | None = None,
    shared_ids: bool = False,
    objects: bool = False,
    map: str | Sequence[str] | Mapping[Any, Any] | None = None,
    colours: str | Sequence[str] | Mapping[Any, Any] | None = None,
    truth: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    truth_kind: Literal["labels", "boundaries"] | None = None,
    truth_void: str | float | Sequence[Any] | None = None,
    truth_numbering: Literal["stack", "plane"] | None = None,
    truth_suffix: str | None = None,
    suffix: str | None = None,
    annotator: str | None = None,
    images: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    weights: str | PathLike[str] | None = None,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    output: str | PathLike[str] | None = None,
    clean: bool = False,
    resume: bool = False,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> Any:
    """Name, merge and drop labels as `tmseg relabel` does, by `map={0: "sky"}` or by `truth`.

    Labels give arrays in the form that they came in, and a model gives a model.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        names: Class list: a name a line, a table, a labelmap.txt or a YOLO data.yaml.
        class_property: The GeoJSON or ROI property that holds the class.
        qupath_regions: Whether annotations that may enclose objects count.
        numbering: Whether objects' numbers in Z hold for a stack or a plane.
        axes: The axes of a TIFF or array that does not state them.
        patch: Cell side in another tool's label PNGs, in pixels.
        void: What means 'no label' in label files. It may be repeated. Default: 255 among small
            ids.
        shared_ids: An id means the same in every label PNG.
        objects: Other tools' masks number objects.
        map: OLD is an id or a name; NEW may also be void.
        colours: CLASS is a new name or id; COLOUR is like teal, #008080 or 0,128,128.
        truth: Folder of masks or annotations, paired by key; a COCO file; or one mask.
        truth_kind: What truth PNGs hold. Default: decided for the whole set.
        truth_void: What means 'no label' in the truth. It may be repeated. Default: void.
        truth_numbering: What a number in the truth holds for.
        truth_suffix: What follows the key in truth files.
        suffix: An ending of the keys that the truth lacks.
        annotator: Keep only this annotator's subfolder.
        images: With a model: the images that truth masks.
        weights: DINOv2 model: a Hugging Face name or a folder. Default: facebook/dinov2-small.
        device: Where DINOv2 runs.
        output: FILE.npz, FILE.png, FILE.tif or FOLDER/.
        clean: Remove the folder's other results.
        resume: Do only the images that are new or have changed.
        scheduler: Run on this Dask cluster.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.relabel(labels, map={0: "ground", 1: "ground"}).tolist()
        [[0, 0, 0, 0], [0, 0, 0, 0]]
    """

def render(
    labels: ndarray
    | str
    | PathLike[str]
    | Sequence[ndarray | str | PathLike[str]]
    | Mapping[str, ndarray | str | PathLike[str]],
    output: str | PathLike[str],
    *,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    kind: Literal["labels", "boundaries"] | None = None,
    names: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    class_property: str | None = None,
    qupath_regions: Literal["keep", "drop"] | None = None,
    numbering: Literal["stack", "plane"] | None = None,
    axes: str | None = None,
    patch: int = 1,
    void: str | float | Sequence[Any] | None = None,
    shared_ids: bool = False,
    objects: bool = False,
    images: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    max_side: int = 512,
    bands: str | float | Sequence[Any] | None = None,
    truth: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    truth_kind: Literal["labels", "boundaries"] | None = None,
    truth_void: str | float | Sequence[Any] | None = None,
    truth_numbering: Literal["stack", "plane"] | None = None,
    truth_suffix: str | None = None,
    suffix: str | None = None,
    annotator: str | None = None,
    pixel_size: str | float | Sequence[Any] | None = None,
    keep: str | float | Sequence[Any] = (),
    min_area: str | float | Sequence[Any] = 0,
    min_size: str | float | Sequence[Any] = 0,
    drop_edge: bool = False,
    outline: bool | None = None,
    opacity: float | None = None,
    numbers: bool = False,
    limit: int = 200,
    columns: int | None = None,
    order: Literal["name", "worst", "confidence"] | None = None,
    match: Literal["none", "one-to-one", "many-to-one"] | None = None,
    clean: bool = False,
    resume: bool = False,
    weights: str | PathLike[str] | None = None,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> None:
    """Draw overlays, a contact sheet or a report, as `tmseg render` does.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        kind: What a grey PNG holds, where it could be either.
        names: Class list: a name a line, a table, a labelmap.txt or a YOLO data.yaml.
        class_property: The GeoJSON or ROI property that holds the class.
        qupath_regions: Whether annotations that may enclose objects count.
        numbering: Whether objects' numbers in Z hold for a stack or a plane.
        axes: The axes of a TIFF or array that does not state them.
        patch: Cell side in another tool's label PNGs, in pixels.
        void: What means 'no label' in label files. It may be repeated. Default: 255 among small
            ids.
        shared_ids: An id means the same in every label PNG.
        objects: Other tools' masks number objects.
        images: The images: a folder or file.
        max_side: Work on a copy no longer than this; 0 for full size.
        bands: The bands to use, counted from 1.
        truth: Folder of masks or annotations, paired by key; a COCO file; or one mask.
        truth_kind: What truth PNGs hold. Default: decided for the whole set.
        truth_void: What means 'no label' in the truth. It may be repeated. Default: void.
        truth_numbering: What a number in the truth holds for.
        truth_suffix: What follows the key in truth files.
        suffix: An ending of the keys that the truth lacks.
        annotator: Keep only this annotator's subfolder.
        pixel_size: Side of a pixel, such as 0.65 or 2.5nm, or WIDTHxHEIGHTxDEPTH; 1 gives pixels.
            Default: as the files state it.
        keep: Only regions of this class, by name or id.
        min_area: Leave out regions under this area: pixels, or 20um2, or for bodies 50um3.
        min_size: Leave out regions under this equivalent diameter: pixels, or 5um.
        drop_edge: Leave out regions that reach the image's edge.
        outline: Outline the regions, and do not fill them. Default: for objects.
        opacity: Of the fill. Default: 0.6, or 0 within outlines.
        numbers: Write each region's number, as measure per region has it.
        limit: Images on a sheet or in a report, at most.
        columns: Images across a sheet. Default: a square sheet.
        order: Which images come first. Default: in a report, the worst or the least sure.
        match: How labels meet classes.  [default: none; one-to-one for unnamed topics]
        output: FOLDER/ of overlays, a contact sheet FILE.png, or a report FILE.html.
        clean: Remove the folder's other results.
        resume: Do only the images that are new or have changed.
        weights: DINOv2 model: a Hugging Face name or a folder. Default: facebook/dinov2-small.
        device: Where DINOv2 runs.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.render(labels, "overlay.png")
    """

def sample(
    labels: ndarray
    | str
    | PathLike[str]
    | Sequence[ndarray | str | PathLike[str]]
    | Mapping[str, ndarray | str | PathLike[str]],
    *,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    kind: Literal["labels", "boundaries"] | None = None,
    names: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    class_property: str | None = None,
    qupath_regions: Literal["keep", "drop"] | None = None,
    numbering: Literal["stack", "plane"] | None = None,
    axes: str | None = None,
    patch: int = 1,
    void: str | float | Sequence[Any] | None = None,
    shared_ids: bool = False,
    objects: bool = False,
    of: Literal["images", "points", "windows"] = "images",
    count: int | None = None,
    side: int = 256,
    groups: str | PathLike[str] | ndarray | Sequence[Any] | Mapping[Any, Any] | None = None,
    output: str | PathLike[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> list[dict[str, Any]]:
    """The rows of `tmseg sample`: the images, points or windows to check.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        kind: What a grey PNG holds, where it could be either.
        names: Class list: a name a line, a table, a labelmap.txt or a YOLO data.yaml.
        class_property: The GeoJSON or ROI property that holds the class.
        qupath_regions: Whether annotations that may enclose objects count.
        numbering: Whether objects' numbers in Z hold for a stack or a plane.
        axes: The axes of a TIFF or array that does not state them.
        patch: Cell side in another tool's label PNGs, in pixels.
        void: What means 'no label' in label files. It may be repeated. Default: 255 among small
            ids.
        shared_ids: An id means the same in every label PNG.
        objects: Other tools' masks number objects.
        of: What to draw.
        count: How many: images of each group, points of each class, or windows. Default: 5 images,
            50 points or 20 windows.
        side: A window's side, in pixels.
        groups: CSV file with the columns image and group; or 'folders', for each image's top
            folder.
        output: FILE.csv.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = {key: np.eye(4, dtype=int) for key in "abcdef"}
        >>> [row["image"] for row in tmseg.sample(labels, count=2)]
        ['d', 'c']
    """

@overload
def segment(
    images: ndarray | Image,
    *,
    key: str | None = None,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    skip_bad: bool = False,
    max_side: int = 512,
    bands: str | float | Sequence[Any] | None = None,
    axes: str | None = None,
    crop: str | float | Sequence[Any] | None = None,
    objects: bool = False,
    method: Literal["topics", "gmm", "contours"] = "topics",
    model: str | PathLike[str] | Segmenter | None = None,
    save_model: str | PathLike[str] | None = None,
    features: Literal["filterbank", "texture", "dinov2", "source", "local"] | None = None,
    topics: int | Literal["auto"] = 5,
    iterations: int | None = None,
    topics_of: Literal["tokens", "words"] | None = None,
    sampler: Literal["lda", "slda"] = "slda",
    mask: bool = False,
    refine: Literal["regions", "images", "none"] | None = None,
    words: int | None = None,
    patch: int | None = None,
    classes: str | float | Sequence[Any] = "4-7",
    sample: float = 0.1,
    threshold: float | None = None,
    count: int | None = None,
    scale: float | None = None,
    diameter: str | float | Sequence[Any] | None = None,
    probabilities: str | PathLike[str] | None = None,
    least_sure: str | PathLike[str] | None = None,
    weights: str | PathLike[str] | None = None,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    output: str | PathLike[str] | None = None,
    clean: bool = False,
    resume: bool = False,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> ndarray:
    """Label images as `tmseg segment` does.

    An array or a file gives an int32 array of its height and width, with -1 where the image is
    transparent. A folder, a list or a mapping gives such arrays by key. `key` names a single
    image's random stream: by default a file's stem, or "0". With `output`, they go there.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        skip_bad: Leave out unreadable images, and say which.
        max_side: Work on a copy no longer than this; 0 for full size.
        bands: The bands to use, counted from 1.
        axes: The axes of a TIFF or array that does not state them.
        crop: Only this part of each image counts; the rest is void.
        objects: Find objects to count, with the shipped network and no labels.
        method: The pipeline.
        model: Apply a saved model: learnt, topics or a tagger.
        save_model: Keep the model in FILE.npz.
        features: topics: dinov2, texture, filterbank; gmm: texture, source; contours: dinov2,
            local. Default: dinov2; texture for gmm.
        topics: Number of topics T, or 'auto' to choose it without truth.
        iterations: Sweeps of a topic model of words. Default: 100.
        topics_of: What topics are made of.  [default: tokens with dinov2; otherwise words]
        sampler: The model of topics of words.
        mask: Mask the topic labels; a [mask] table in config turns it on.
        refine: Vote topic labels inside contour regions, or move them onto the images' edges.
            [default: images; regions without dinov2, or with threshold or count]
        words: Number of visual words.  [default: 200; 400 for dinov2; no more than patches]
        patch: Side of a patch, in pixels.  [default: 6; 10 for dinov2]
        classes: Number of classes K, or a range LOW-HIGH to choose from.
        sample: Share of each superpixel's pixels to fit on.
        threshold: Merge across boundaries up to this strength.
        count: Cut into this many regions.
        scale: These images are so many times as magnified as those that the model learnt from.
            Default: by the files' pixel sizes, or measured.
        diameter: The objects' usual size, in pixels or with a unit such as 12um. Default: measured
            on each image.
        probabilities: Also write each class's probability, as FOLDER/KEY.tif.
        least_sure: Also list the images from least to most sure, in FILE.csv.
        weights: DINOv2 model: a Hugging Face name or a folder. Default: facebook/dinov2-small.
        device: Where DINOv2 runs.
        output: FILE.npz, FILE.png, FILE.tif or FOLDER/.
        clean: Remove the folder's other results.
        resume: Do only the images that are new or have changed.
        scheduler: Run on this Dask cluster.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> tmseg.segment(photo, method="gmm", classes=2).shape
        (90, 160)
    """

@overload
def segment(
    images: str | PathLike[str],
    *,
    key: str | None = None,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    skip_bad: bool = False,
    max_side: int = 512,
    bands: str | float | Sequence[Any] | None = None,
    axes: str | None = None,
    crop: str | float | Sequence[Any] | None = None,
    objects: bool = False,
    method: Literal["topics", "gmm", "contours"] = "topics",
    model: str | PathLike[str] | Segmenter | None = None,
    save_model: str | PathLike[str] | None = None,
    features: Literal["filterbank", "texture", "dinov2", "source", "local"] | None = None,
    topics: int | Literal["auto"] = 5,
    iterations: int | None = None,
    topics_of: Literal["tokens", "words"] | None = None,
    sampler: Literal["lda", "slda"] = "slda",
    mask: bool = False,
    refine: Literal["regions", "images", "none"] | None = None,
    words: int | None = None,
    patch: int | None = None,
    classes: str | float | Sequence[Any] = "4-7",
    sample: float = 0.1,
    threshold: float | None = None,
    count: int | None = None,
    scale: float | None = None,
    diameter: str | float | Sequence[Any] | None = None,
    probabilities: str | PathLike[str] | None = None,
    least_sure: str | PathLike[str] | None = None,
    weights: str | PathLike[str] | None = None,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    output: str | PathLike[str] | None = None,
    clean: bool = False,
    resume: bool = False,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> Any:
    """Label images as `tmseg segment` does.

    An array or a file gives an int32 array of its height and width, with -1 where the image is
    transparent. A folder, a list or a mapping gives such arrays by key. `key` names a single
    image's random stream: by default a file's stem, or "0". With `output`, they go there.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        skip_bad: Leave out unreadable images, and say which.
        max_side: Work on a copy no longer than this; 0 for full size.
        bands: The bands to use, counted from 1.
        axes: The axes of a TIFF or array that does not state them.
        crop: Only this part of each image counts; the rest is void.
        objects: Find objects to count, with the shipped network and no labels.
        method: The pipeline.
        model: Apply a saved model: learnt, topics or a tagger.
        save_model: Keep the model in FILE.npz.
        features: topics: dinov2, texture, filterbank; gmm: texture, source; contours: dinov2,
            local. Default: dinov2; texture for gmm.
        topics: Number of topics T, or 'auto' to choose it without truth.
        iterations: Sweeps of a topic model of words. Default: 100.
        topics_of: What topics are made of.  [default: tokens with dinov2; otherwise words]
        sampler: The model of topics of words.
        mask: Mask the topic labels; a [mask] table in config turns it on.
        refine: Vote topic labels inside contour regions, or move them onto the images' edges.
            [default: images; regions without dinov2, or with threshold or count]
        words: Number of visual words.  [default: 200; 400 for dinov2; no more than patches]
        patch: Side of a patch, in pixels.  [default: 6; 10 for dinov2]
        classes: Number of classes K, or a range LOW-HIGH to choose from.
        sample: Share of each superpixel's pixels to fit on.
        threshold: Merge across boundaries up to this strength.
        count: Cut into this many regions.
        scale: These images are so many times as magnified as those that the model learnt from.
            Default: by the files' pixel sizes, or measured.
        diameter: The objects' usual size, in pixels or with a unit such as 12um. Default: measured
            on each image.
        probabilities: Also write each class's probability, as FOLDER/KEY.tif.
        least_sure: Also list the images from least to most sure, in FILE.csv.
        weights: DINOv2 model: a Hugging Face name or a folder. Default: facebook/dinov2-small.
        device: Where DINOv2 runs.
        output: FILE.npz, FILE.png, FILE.tif or FOLDER/.
        clean: Remove the folder's other results.
        resume: Do only the images that are new or have changed.
        scheduler: Run on this Dask cluster.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> tmseg.segment(photo, method="gmm", classes=2).shape
        (90, 160)
    """

@overload
def segment(
    images: Sequence[ndarray | Image | str | PathLike[str]]
    | Mapping[str, ndarray | Image | str | PathLike[str]],
    *,
    only: str | PathLike[str] | None = None,
    recursive: bool = False,
    skip_bad: bool = False,
    max_side: int = 512,
    bands: str | float | Sequence[Any] | None = None,
    axes: str | None = None,
    crop: str | float | Sequence[Any] | None = None,
    objects: bool = False,
    method: Literal["topics", "gmm", "contours"] = "topics",
    model: str | PathLike[str] | Segmenter | None = None,
    save_model: str | PathLike[str] | None = None,
    features: Literal["filterbank", "texture", "dinov2", "source", "local"] | None = None,
    topics: int | Literal["auto"] = 5,
    iterations: int | None = None,
    topics_of: Literal["tokens", "words"] | None = None,
    sampler: Literal["lda", "slda"] = "slda",
    mask: bool = False,
    refine: Literal["regions", "images", "none"] | None = None,
    words: int | None = None,
    patch: int | None = None,
    classes: str | float | Sequence[Any] = "4-7",
    sample: float = 0.1,
    threshold: float | None = None,
    count: int | None = None,
    scale: float | None = None,
    diameter: str | float | Sequence[Any] | None = None,
    probabilities: str | PathLike[str] | None = None,
    least_sure: str | PathLike[str] | None = None,
    weights: str | PathLike[str] | None = None,
    device: Literal["cpu", "cuda", "mps"] = "cpu",
    output: str | PathLike[str] | None = None,
    clean: bool = False,
    resume: bool = False,
    scheduler: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    config: str | PathLike[str] | None = None,
) -> dict[str, ndarray]:
    """Label images as `tmseg segment` does.

    An array or a file gives an int32 array of its height and width, with -1 where the image is
    transparent. A folder, a list or a mapping gives such arrays by key. `key` names a single
    image's random stream: by default a file's stem, or "0". With `output`, they go there.

    Args:
        only: Keep the images named in this file, one a line.
        recursive: Read subfolders too.
        skip_bad: Leave out unreadable images, and say which.
        max_side: Work on a copy no longer than this; 0 for full size.
        bands: The bands to use, counted from 1.
        axes: The axes of a TIFF or array that does not state them.
        crop: Only this part of each image counts; the rest is void.
        objects: Find objects to count, with the shipped network and no labels.
        method: The pipeline.
        model: Apply a saved model: learnt, topics or a tagger.
        save_model: Keep the model in FILE.npz.
        features: topics: dinov2, texture, filterbank; gmm: texture, source; contours: dinov2,
            local. Default: dinov2; texture for gmm.
        topics: Number of topics T, or 'auto' to choose it without truth.
        iterations: Sweeps of a topic model of words. Default: 100.
        topics_of: What topics are made of.  [default: tokens with dinov2; otherwise words]
        sampler: The model of topics of words.
        mask: Mask the topic labels; a [mask] table in config turns it on.
        refine: Vote topic labels inside contour regions, or move them onto the images' edges.
            [default: images; regions without dinov2, or with threshold or count]
        words: Number of visual words.  [default: 200; 400 for dinov2; no more than patches]
        patch: Side of a patch, in pixels.  [default: 6; 10 for dinov2]
        classes: Number of classes K, or a range LOW-HIGH to choose from.
        sample: Share of each superpixel's pixels to fit on.
        threshold: Merge across boundaries up to this strength.
        count: Cut into this many regions.
        scale: These images are so many times as magnified as those that the model learnt from.
            Default: by the files' pixel sizes, or measured.
        diameter: The objects' usual size, in pixels or with a unit such as 12um. Default: measured
            on each image.
        probabilities: Also write each class's probability, as FOLDER/KEY.tif.
        least_sure: Also list the images from least to most sure, in FILE.csv.
        weights: DINOv2 model: a Hugging Face name or a folder. Default: facebook/dinov2-small.
        device: Where DINOv2 runs.
        output: FILE.npz, FILE.png, FILE.tif or FOLDER/.
        clean: Remove the folder's other results.
        resume: Do only the images that are new or have changed.
        scheduler: Run on this Dask cluster.
        seed: Seed of every random choice.
        jobs: Cores to work on. Default: the cores available.
        config: TOML file with one table of defaults per command; or topic-masks, superpixel-gmm or
            maxent.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> tmseg.segment(photo, method="gmm", classes=2).shape
        (90, 160)
    """
