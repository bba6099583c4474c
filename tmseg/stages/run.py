"""What every stage is given, and the loop over a source's records."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

from tmseg.core.errors import BadImageError, DataError
from tmseg.core.header import HeaderFacts
from tmseg.core.records import Record, Source, none_readable, required, unchanged
from tmseg.io.artifacts.archive import pack, spool
from tmseg.io.images.grids import check_same_grid
from tmseg.maps.mosaic import DiskList
from tmseg.parallel import Workers

if TYPE_CHECKING:
    from tmseg.features.backbones.dinov2 import Network
    from tmseg.features.backbones.protocol import Backbone

Result = TypeVar("Result")
# Reads a key's data, and gives a picklable call that finishes the work in a worker.
Fetch = Callable[[str], Callable[[], Any]]


@dataclass(frozen=True)
class Run:
    """What every stage of one run shares: the seed, the workers, and where DINOv2 is and runs."""

    seed: int = 0
    workers: Workers = field(default_factory=Workers)
    weights: str | None = None
    device: str = "cpu"

    @classmethod
    def of(cls, options: Mapping[str, Any], workers: Workers) -> "Run":
        """The run that a command's options describe."""
        return cls(options["seed"], workers, options.get("weights"), options.get("device", "cpu"))

    def network(self, expected: str | None = None) -> "Network":
        """DINOv2, with this run's weights. If a digest is `expected`, other weights are refused."""
        from tmseg.features.backbones.dinov2 import DEFAULT_WEIGHTS, Network

        return Network(self.weights or DEFAULT_WEIGHTS, self.device, expected)

    def backbone(self, features: str, stored: HeaderFacts | None = None) -> "Backbone":
        """The one of this name, run as a model's `stored` facts say."""
        from tmseg.features.backbones.protocol import open_backbone

        return open_backbone(features, self.weights, self.device, stored)

    def each(
        self, function: Callable[..., Result], source: Source, label: str, *others: Fetch
    ) -> Iterator[Result]:
        """As `by_key`, without the keys."""
        return (result for _, result in self.by_key(function, source, label, *others))

    def by_key(
        self, function: Callable[..., Result], source: Source, label: str, *others: Fetch
    ) -> Iterator[tuple[str, Result]]:
        """Run `function` on each record, on the workers, and yield (key, result) in order.

        Each of `others`, such as `truth.fetch`, gives one more argument under the same key. `label`
        names the progress bar. If the source has `skip_bad`, an unreadable image is entered in its
        header's `skipped`, and yields nothing.
        """
        skipped = source.header.skipped
        keys = [key for key in source.keys if not (source.skip_bad and key in skipped)]

        def inputs(key: str) -> list[Any] | BadImageError:
            try:
                return [source.read(key), *(required(fetch, key) for fetch in others)]
            except BadImageError as error:
                return error

        task = partial(_apply, function, source.decode)
        workers = self.workers.one_by_one() if source.one_by_one else self.workers
        # The parts of one file share its open handle and its caches, so they are read here.
        items, read = (map(inputs, keys), unchanged) if source.has_parts else (keys, inputs)
        results = workers.map(task, items, len(keys), label, source.local, read)
        for result, key in zip(results, keys):
            if not isinstance(result, BadImageError):
                yield key, result
            elif source.skip_bad:
                skipped[key] = result.message.removeprefix(f"{source.files.get(key)}: ")
            else:
                raise result
        if source.keys and not source.resumed and all(key in skipped for key in source.keys):
            raise none_readable(source.name, skipped, source.files)

    def records(self, source: Source, keys: list[str]) -> Iterator[Record]:
        """The records of these planes, computed on the workers. None of them may be skipped."""
        return self.each(unchanged, replace(source, keys=keys, skip_bad=False), "planes")

    def in_order(
        self, finish: Callable[[Iterator[Record]], Iterable[Record]], source: Source
    ) -> Source:
        """The source, with the planes of each stack passed through `finish` one after another."""
        return by_stack(source, lambda keys: finish(self.records(source, keys)))

    def stored(self, source: Source, label: str = "storing") -> Source:
        """Compute all the records now into a temporary file, for a fit that reads them twice."""
        return spool(source, self.each(pack, source, label))


def by_stack(source: Source, compute: Callable[[list[str]], Iterable[Record]]) -> Source:
    """The source, with all the planes of a stack made together by `compute(their keys)`.

    This is for results in which a plane depends on the others, as objects' numbers do. The first
    request for any plane has its whole stack computed into a temporary file. Planes are then read
    from that file, in any order. Only the latest stack is kept. Plain images are left as they are.
    """
    if not source.planes:
        return source
    stacks = source.stacks()

    @lru_cache(1)
    def computed(stack: str) -> tuple[DiskList, dict[str, int]] | BadImageError:
        planes, positions = DiskList(), dict[str, int]()
        try:
            for record in compute(stacks[stack]):
                planes.append(record)
                positions[record.key] = len(positions)
        except BadImageError as error:  # Kept, so that `--skip-bad` does not retry for each plane.
            return error
        return planes, positions

    def read(key: str) -> tuple[Record | None, Any]:
        if key not in source.planes:
            return None, source.read(key)
        if isinstance(stack := computed(source.file_key(key)), BadImageError):
            raise stack
        planes, positions = stack
        return planes[positions[key]], None

    def decode(data: tuple[Record | None, Any]) -> Record:
        plane, image = data
        return plane or source.decode(image)

    return replace(source, read=read, decode=decode, local=True)


def _apply(
    function: Callable[..., Any], decode: Callable[[Any], Record], inputs: list[Any] | BadImageError
) -> Any:
    """One worker's task. An unreadable image's error is returned, so that the others go on."""
    if isinstance(inputs, BadImageError):
        return inputs
    try:
        record = decode(inputs[0])
    except BadImageError as error:
        return error
    return function(record, *map(required, inputs[1:]))


def check_same_size(record: Record, other: Record, what: str) -> None:
    """Raise an error unless both records have one size and one place. `what` names `other`."""
    (height, width), (other_height, other_width) = record.geometry.size, other.geometry.size
    if (height, width) != (other_height, other_width):
        raise DataError(
            f"{record.key} is {width}x{height}, but its {what} is {other_width}x{other_height}"
        )
    check_same_grid(
        record.geometry.size, record.key, record.calibration, f"its {what}", other.calibration
    )
