"""What every stage is given, and the loop over a source's records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from tmseg.errors import BadImageError, DataError, some
from tmseg.parallel import Workers
from tmseg.records import Record, Source

if TYPE_CHECKING:
    from tmseg.features.dinov2 import Network

Result = TypeVar("Result")
Fetch = Callable[[str], Callable[[], Any]]


@dataclass(frozen=True)
class Run:
    """The seed, the workers, and where DINOv2 is found and run."""

    seed: int = 0
    workers: Workers = field(default_factory=Workers)
    weights: str | None = None
    device: str = "cpu"

    def network(self, expected: str | None = None) -> "Network":
        from tmseg.features.dinov2 import DEFAULT_WEIGHTS, Network

        return Network(self.weights or DEFAULT_WEIGHTS, self.device, expected)

    def each(
        self, function: Callable[..., Result], source: Source, label: str, *others: Fetch
    ) -> Iterator[Result]:
        """`function` of each record, and of what `others` hold under the same key.

        Images that a `skip_bad` source cannot read go into its header's `skipped` instead.
        """

        def loaders(key: str) -> list[Callable[[], Any]] | BadImageError:
            try:
                own = source.fetch(key)
            except BadImageError as error:
                return error
            return [own, *(fetch(key) for fetch in others)]

        items = map(loaders, source.keys)
        results = self.workers.map(partial(_apply, function), items, len(source.keys), label)
        for result, key in zip(results, source.keys):
            if not isinstance(result, BadImageError):
                yield result
            elif source.skip_bad:
                source.header.skipped[key] = str(result).removeprefix(f"{source.files[key]}: ")
            else:
                raise result
        if all(key in source.header.skipped for key in source.keys):
            raise DataError(f"{source.name}: none of the images can be read")


def _apply(function: Callable[..., Any], loaders: list[Callable[[], Any]] | BadImageError) -> Any:
    if isinstance(loaders, BadImageError):
        return loaders
    try:
        record = loaders[0]()
    except BadImageError as error:
        return error
    return function(record, *(load() for load in loaders[1:]))


def paired(source: Source, other: Source) -> Fetch:
    """The other source's `fetch`, once it is known to hold every key."""
    known = set(other.keys)
    if missing := [key for key in source.keys if key not in known]:
        raise DataError(f"{other.name} lacks images that {source.name} holds: {some(missing)}")
    return other.fetch


def check_same_size(record: Record, other: Record, what: str) -> None:
    (height, width), (other_height, other_width) = record.geometry.size, other.geometry.size
    if (height, width) != (other_height, other_width):
        raise DataError(
            f"{record.key} is {width}x{height}, but its {what} is {other_width}x{other_height}"
        )
