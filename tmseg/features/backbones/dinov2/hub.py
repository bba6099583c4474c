"""Finding a model's files: in a folder, in the Hugging Face cache, or by one download."""

import logging
import re
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from tmseg.core.errors import DataError, TmsegError

log = logging.getLogger(__name__)


class Pinned(NamedTuple):
    revision: str
    digest: str


DEFAULT_WEIGHTS = "facebook/dinov2-small"
OFFICIAL = {
    DEFAULT_WEIGHTS: Pinned("ed25f3a31f01632728cabb09d1542f84ab7b0056", "c323e901ac246ecc"),
    "facebook/dinov2-base": Pinned("f9e44c814b77203eaa57a6bdbbd535f21ede1415", "f52f057ea87aa48a"),
    "facebook/dinov2-with-registers-small": Pinned(
        "0d9846e56b43a21fa46d7f3f5070f0506a5795a9", "4d676fd7f8736245"
    ),
    "facebook/dinov2-with-registers-base": Pinned(
        "a1d738ccfa7ae170945f210395d99dde8adb1805", "0710af1dc632ec4f"
    ),
}
DEFAULT_REVISION = OFFICIAL[DEFAULT_WEIGHTS].revision
ANSWER_SECONDS = 6


class UnreachableWeightsError(TmsegError):
    """The weights are not on this machine, and cannot be downloaded."""


class Files(NamedTuple):
    config: Path
    tensors: Path


_NAMES = ("config.json", "model.safetensors")


def locate(weights: str) -> Files:
    """The files of a folder, or of a Hugging Face name. Only a first use needs the network."""
    if Path(weights).is_dir():
        files = Files(*(Path(weights, name) for name in _NAMES))
        for path in files:
            if not path.is_file():
                raise DataError(f"{weights}: a folder of DINOv2 weights must hold {path.name}")
        return files
    if weights in OFFICIAL and all(map(Path.is_file, files := _snapshot(weights))):
        return files
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(weights)
    except ValueError as error:
        raise DataError(f"--weights {weights}: neither a folder nor a Hugging Face name") from error
    revision = OFFICIAL[weights].revision if weights in OFFICIAL else "main"
    cached = [try_to_load_from_cache(weights, name, revision=revision) for name in _NAMES]
    if all(isinstance(path, str) for path in cached):
        return Files(*(Path(str(path)) for path in cached))
    return _download(weights, revision)


def _snapshot(weights: str) -> Files:
    """Where the hub's cache keeps a pinned revision. Asking its client would load all of that."""
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = Path(HF_HUB_CACHE, f"models--{weights.replace('/', '--')}", "snapshots")
    return Files(*(folder / OFFICIAL[weights].revision / name for name in _NAMES))


def _download(weights: str, revision: str) -> Files:
    from huggingface_hub import constants, hf_hub_download

    # The client reads its environment only once, and the calling program may have loaded it.
    before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        _ask_hub(weights, revision)
        log.info("downloading %s; later runs need no network", weights)
        return Files(*(Path(hf_hub_download(weights, name, revision=revision)) for name in _NAMES))
    except Exception as error:  # The hub's releases use different HTTP libraries and errors.
        sentence = re.split(r"\n|\. ", str(error).strip())[0]
        reason = re.sub(r"https?://[^\s:]+", "the hub", sentence)[:120].rstrip(".") or "no answer"
        raise UnreachableWeightsError(
            f"{weights}: cannot download these DINOv2 weights ({reason}); name a copy with "
            "--weights FOLDER, or do without them: --features texture (local for contours)"
        ) from error
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = before


def _ask_hub(weights: str, revision: str) -> None:
    """Raise unless the hub soon says that it has the model.

    A download obeys the environment's time limits, retries, and waits for name look-ups, which
    can add up to minutes. A daemon thread can be left behind instead.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            url = hf_hub_url(weights, _NAMES[0], revision=revision)
            answer.set_result(get_hf_file_metadata(url, timeout=2 * ANSWER_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    answer.result(ANSWER_SECONDS)
