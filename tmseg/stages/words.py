"""The stages `describe`, `codebook` and `quantize`: from images to visual words."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import Header, HeaderFacts, Kind
from tmseg.core.records import Record, Source, digest, unchanged
from tmseg.core.settings.topics import CodebookSettings, DescriptorSettings
from tmseg.features.protocol import Descriptor, descriptor_class
from tmseg.io.images.sources import Images
from tmseg.stages.reading import with_common_range
from tmseg.stages.run import Run
from tmseg.topics.sampling import sample_patches
from tmseg.topics.words.codebook import Codebook, fit_codebook

# What descriptors and the codebook that quantizes them must agree on.
_MUST_AGREE = ("features", "patch", "dimensions", "weights")


@dataclass(frozen=True)
class Describing:
    """The step that turns an image into a grid of descriptors, one for each patch."""

    features: str
    descriptor: Descriptor

    @classmethod
    def of(
        cls, settings: DescriptorSettings, run: Run, stored: HeaderFacts | None = None
    ) -> "Describing":
        """The step for these settings. A saved model's `stored` facts say which network to use."""
        kind, network = descriptor_class(settings.features), None
        if kind.needs_network:
            network = run.network().as_stored(stored or run.network().facts())
            network.digest()  # Other weights are refused before the work.
        return cls(settings.features, kind(settings.patch or kind.default_patch, network))

    @classmethod
    def for_codebook(cls, book: HeaderFacts, run: Run) -> "Describing":
        """The step that describes images as the codebook's own images were described."""
        return cls.of(DescriptorSettings(str(book.features), book.patch), run, book)

    def header(self, images: Header) -> Header:
        """The header of the descriptors."""
        own = (
            HeaderFacts(features=self.features, patch=self.descriptor.patch)
            | self.descriptor.facts()
        )
        return images.after("describe", (images.facts | own).to_json(), Kind.DESCRIPTORS, own)

    def __call__(self, image: Record) -> Record:
        return self.record(image, self.descriptor(image.arrays["image"]))

    def record(self, image: Record, descriptors: np.ndarray) -> Record:
        """The record that holds these descriptors of the image."""
        geometry = replace(image.geometry, patch=self.descriptor.patch)
        return Record(image.key, Kind.DESCRIPTORS, geometry, {"descriptors": descriptors})


def describe(images: Images, settings: DescriptorSettings, run: Run) -> Source:
    """Each image's descriptors. All the images are read with one range of values."""
    images, step = with_common_range(images, run), Describing.of(settings, run)
    return images.derive(step.header(images.header), step)


def codebook(described: Source, settings: CodebookSettings, run: Run) -> Source:
    """Cluster a sample of the descriptors into visual words. The result has no records."""
    facts, kind = described.header.facts, descriptor_class(described.header.facts.features)
    patches = (
        (record.key, record.arrays["descriptors"].reshape(-1, facts.dimensions or 0))
        for record in run.each(unchanged, described, "codebook")
    )
    points = sample_patches(
        patches, max(settings.sample_size, settings.words or 0), run.seed
    ).patches
    try:
        fitted = fit_codebook(
            points,
            settings.words or min(kind.default_words, len(points)),
            emphasis=kind.emphasis,
            seed=run.seed,
            workers=run.workers,
        )
    except DataError as error:
        raise DataError(f"{described.name}: {error.message}") from error
    arrays = asdict(fitted)
    resolved = facts.to_json() | asdict(settings) | {"words": len(fitted.centres), "seed": run.seed}
    header = replace(described.header, stages=[]).after(
        "codebook", resolved, Kind.CODEBOOK, HeaderFacts(codebook=digest(*arrays.values()))
    )
    return replace(described, header=header, keys=[], shared=arrays)


@dataclass(frozen=True)
class Quantizing:
    """The step that replaces each descriptor by the nearest word of a codebook."""

    book: Codebook
    made: Header  # The codebook's header.
    name: str

    @classmethod
    def of(cls, book: Source) -> "Quantizing":
        """The step for a codebook's artifact, or a topic model's, which holds its codebook."""
        arrays = (book.shared[name] for name in ("centres", "mean", "scale"))
        return cls(Codebook(*arrays), book.header, book.name)

    def header(self, described: Header, name: str = "the input") -> Header:
        """The header of the words. Descriptors that were made unlike the codebook's are refused."""
        facts, wanted = described.facts, self.made.facts
        ranges = ["value_range"] if facts.value_range and wanted.value_range else []
        for fact in (*_MUST_AGREE, *ranges):
            if getattr(facts, fact) != getattr(wanted, fact):
                raise DataError(
                    f"{name} has {fact} {getattr(facts, fact)}, but the codebook {self.name} has "
                    f"{getattr(wanted, fact)}; quantize the images themselves"
                )
        stages = [stage for stage in self.made.stages if stage["stage"] == "codebook"]
        settings = HeaderFacts(facts.max_side, facts.bands).to_json()
        own = HeaderFacts(codebook=wanted.codebook, value_range=wanted.value_range)
        return replace(described, stages=stages).after("quantize", settings, Kind.WORDS, own, True)

    def __call__(self, described: Record) -> Record:
        words = self.book.quantize(described.arrays["descriptors"])
        return Record(described.key, Kind.WORDS, described.geometry, {"words": words})


def quantize(source: Source, book: Source, run: Run) -> Source:
    """Each image's grid of visual words. `source` holds images, or their descriptors."""
    if isinstance(source, Images):
        source = source.read_with(
            replace(source.settings, value_range=book.header.facts.value_range)
        )
        describing = Describing.for_codebook(book.header.facts, run)
        source = source.derive(describing.header(source.header), describing)
    step = Quantizing.of(book)
    words = source.derive(step.header(source.header, source.name), step)
    return replace(words, shared=asdict(step.book))
