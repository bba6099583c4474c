"""Download and unpack MSRC v2 and BSDS500. Usage: download.py FOLDER"""

import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import pooch


class Dataset(NamedTuple):
    url: str
    top: str  # The archive's top folder.
    holds: str  # A path under it that must be there.
    terms: str


DATASETS = (
    Dataset(
        "http://download.microsoft.com/download/3/3/9/339D8A24-47D7-412F-A1E8-1A415BC48A15/"
        "msrc_objcategimagedatabase_v2.zip",
        "MSRC_ObjCategImageDatabase_v2",
        "GroundTruth",
        "MSRC v2 was labelled by people at Microsoft Research Cambridge. It is for non-commercial "
        "research only; its licence is in the archive.",
    ),
    Dataset(
        "https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/BSR/BSR_bsds500.tgz",
        "BSR",
        "BSDS500/data",
        "BSDS500 was labelled by people at UC Berkeley. It is for non-commercial research only; "
        "cite Arbelaez, Maire, Fowlkes and Malik (2011).",
    ),
)
FAILURES = (OSError, EOFError, ValueError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def fetch(dataset: Dataset, folder: Path) -> None:
    """The set's folder appears in one rename, and only if the whole archive unpacked."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
        archive = Path(scratch, dataset.url.rpartition("/")[2])
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty())(dataset.url, str(archive), None)
        if archive.suffix == ".zip":
            shutil.unpack_archive(archive, scratch)
        else:
            shutil.unpack_archive(archive, scratch, filter="data")
        if not Path(scratch, dataset.top, dataset.holds).is_dir():
            raise ValueError(f"the archive holds no {dataset.top}/{dataset.holds}")
        Path(scratch, dataset.top).rename(folder / dataset.top)


def main(folder: Path, datasets: tuple[Dataset, ...] = DATASETS) -> int:
    status = 0
    for dataset in datasets:
        print(dataset.terms, flush=True)
        try:
            if not (folder / dataset.top).exists():
                fetch(dataset, folder)
            print(f"It is in {folder / dataset.top}.")
        except FAILURES as error:
            print(f"download: {dataset.url}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
