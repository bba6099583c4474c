import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

# As the command does: tests run side by side, and BLAS threads would fight over the cores.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
# The user's own cache and state are left alone.
_STATE = tempfile.TemporaryDirectory()
os.environ.update(TMSEG_CACHE="off", XDG_STATE_HOME=_STATE.name)

import pytest

from every_command import contents, every_command
from helpers import painted, run, save


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Four painted images, their truth, and their words and topics. Tests only read it."""
    root = tmp_path_factory.mktemp("corpus")
    for seed, key in enumerate(["a", "b", "c", "d"]):
        image, labels = painted(seed, (72, 96) if seed else (80, 70))
        save(root / "images" / f"{key}.png", image)
        save(root / "truth" / f"{key}.png", labels)
    made = {name: root / f"{name}.npz" for name in ("codebook", "words", "topics")}
    paths = SimpleNamespace(images=root / "images", truth=root / "truth", **made)
    run("codebook", paths.images, "--words", 12, "-o", paths.codebook)
    run("quantize", paths.images, "--codebook", paths.codebook, "-o", paths.words)
    run("fit-slda", paths.words, "--topics", 3, "--init", "adjacency", "-o", paths.topics)
    return paths


@pytest.fixture(scope="session")
def on_threads(corpus, tmp_path_factory):
    """What every command writes when its work stays on threads."""
    folder = tmp_path_factory.mktemp("threads")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMSEG_WORKERS", "threads")
        for arguments in every_command(corpus):
            run(*arguments, cwd=folder)
    return contents(folder)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("TMSEG_DATA")
    if not folder:
        pytest.skip("TMSEG_DATA does not name a folder that holds msrc, BSDS500, bench and bsds300")
    return Path(folder)


@pytest.fixture(scope="session")
def needs_network():
    """The default DINOv2 network. Skips the test where its weights cannot be fetched."""
    from tmseg.features.backbones.dinov2 import Network, UnreachableWeightsError

    try:
        Network().digest()
    except UnreachableWeightsError as error:
        pytest.skip(str(error))
    return Network()
