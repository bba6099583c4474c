"""Opening a TIFF so that, of an OME set in several files, it holds only its own images."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from tmseg.io.images.storage import ImageFile


def parsed_tiff(source: ImageFile) -> tifffile.TiffFile:
    """The file, with any OME-XML cut down to the images that have a plane in it.

    Each file of a set, such as each of Micro-Manager's stage positions, describes the whole set.
    Left alone, tifffile would open all the others and offer their images as this file's.
    """
    held = source.content is not None or source.path is None

    def opened(in_memory: bool, **flags: Any) -> tifffile.TiffFile:
        if in_memory:
            return tifffile.TiffFile(source.open(), name="image.tif", **flags)
        return tifffile.TiffFile(source.path or "", **flags)

    file = opened(held)
    text = file.ome_metadata or ""
    if source.path is None or not ("FileName=" in text or "MetadataFile=" in text):
        return file
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError:  # tifffile then goes by the file's other metadata.
        return file
    own_id, is_micro_manager = root.get("UUID"), file.is_micromanager
    file.close()
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        root = _companion(source.path.with_name(pointer.get("MetadataFile", "")))
    if not _keep_own_images(root, own_id, source.path.name):
        if is_micro_manager:  # It was renamed, but also has an index of its own planes.
            return opened(held, is_ome=False)
        raise ValueError("its OME metadata list only other files; give it its old name")
    # tifffile finds the files that are still named beside this one, so it needs the path.
    stands_alone = root.find(".//{*}UUID") is None
    text = ElementTree.tostring(root, "unicode")
    return opened(held and stands_alone, omexml=text, is_mmstack=False)


def _companion(path: Path) -> ElementTree.Element:
    if not path.is_file():
        raise ValueError(f"its metadata are in {path.name}, which is not beside it")
    is_tiff = path.suffix.lower().startswith(".tif")
    return ElementTree.fromstring(str(tifffile.tiffcomment(path)) if is_tiff else path.read_bytes())


def _keep_own_images(root: ElementTree.Element, own_id: str | None, name: str) -> bool:
    """Remove the other files' images from the XML, and tell whether any image is left.

    A `TiffData` element says where planes lie: in the file that its `UUID` child names, or
    without one, in this file. So the children that name this file are removed too.
    """
    files = {(each.text, each.get("FileName", "")) for each in root.iterfind(".//{*}UUID")}
    # A file keeps its UUID when it is renamed, but not every writer states one.
    own = {each for each in files if own_id and each[0] == own_id}
    own = own or {each for each in files if len(files) == 1 or each[1].lower() == name.lower()}
    for image in root.findall("{*}Image"):
        planes = image.findall(".//{*}TiffData")
        for each in planes:
            for link in each.findall("{*}UUID"):
                if (link.text, link.get("FileName", "")) in own:
                    each.remove(link)
        if all(each.find("{*}UUID") is not None for each in planes):
            root.remove(image)
    root.attrib.pop("UUID", None)  # A companion's would make tifffile take this file for that.
    return root.find("{*}Image") is not None
