"""What a collection of records holds, and how it was made."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple, TypedDict

from tmseg.core.settings.images import BandView, ValueRange

FORMAT_VERSION = 4


class Kind(StrEnum):
    """What a record, an artifact or a folder holds."""

    IMAGES = "images"
    DESCRIPTORS = "descriptors"
    CODEBOOK = "codebook"
    WORDS = "words"
    TOPICS = "topics"
    TOKEN_TOPICS = "token-topics"
    LABELS = "labels"
    MIXTURES = "mixtures"
    MAXENT = "maxent"
    CLASSES = "classes"
    BOUNDARIES = "boundaries"
    HIERARCHY = "hierarchy"
    PICTURES = "pictures"
    PROBABILITIES = "probabilities"
    # A folder of the Berkeley benchmark's .mat files, and the two kinds of record in it.
    BERKELEY = "berkeley"
    UCM2 = "ucm2"
    SEGS = "segs"

    @property
    def has_labels(self) -> bool:
        return self in (Kind.LABELS, Kind.TOPICS, Kind.TOKEN_TOPICS)


class LabelClass(NamedTuple):
    """What a label id stands for."""

    id: int
    name: str
    colour: tuple[int, int, int] | None = None


ClassList = tuple[LabelClass, ...]


class Stage(TypedDict):
    """A stage that was run, with its resolved settings."""

    stage: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class HeaderFacts:
    """What later stages must know. None means that it does not apply."""

    # How the images were read.
    max_side: int | None = None
    bands: tuple[int, ...] | None = None
    value_range: ValueRange | None = None
    view: BandView | None = None
    # The descriptor, or a tagger's features and their groups.
    features: str | None = None
    patch: int | None = None
    dimensions: int | None = None
    groups: tuple[str, ...] | None = None
    # The network's name, its arithmetic, and whether its tiles are cut instead of blended.
    network: str | None = None
    precision: str | None = None
    cut_tiles: bool | None = None
    # Whether tokens that are much like another skip the network's later blocks.
    thinned: bool | None = None
    # Digests.
    weights: str | None = None
    codebook: str | None = None
    model: str | None = None
    # A learnt model's task, the kind of each part that it has, and its corrections in order.
    task: str | None = None
    parts: dict[str, str] | None = None
    corrections: tuple[str, ...] | None = None
    # The sampler's settings.
    topic_model: dict[str, Any] | None = None
    # The config tables that a saved model is applied with, and a digest of its fit's options.
    tables: dict[str, dict[str, Any]] | None = None
    recipe: str | None = None
    # Pairs of a model's own label and the id that `relabel` gave it.
    relabel: tuple[tuple[int, int], ...] | None = None
    # Whether the classes came as names alone, so that their ids mean nothing elsewhere.
    arbitrary_ids: bool | None = None
    # Whether the records number their objects.
    objects: bool | None = None
    # Whether boundaries are one pixel wide, and whether they only picture a hierarchy.
    thin: bool | None = None
    of_hierarchy: bool | None = None

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __or__(self, other: "HeaderFacts") -> "HeaderFacts":
        return replace(self, **{n: v for n, v in vars(other).items() if v is not None})


@dataclass(frozen=True)
class Header:
    """What all the records of a source have in common."""

    kind: Kind
    stages: list[Stage] = field(default_factory=list)
    shared_ids: bool = False
    facts: HeaderFacts = field(default_factory=HeaderFacts)
    # Key to reason. It fills as the records are read, so derived headers share the dict.
    skipped: dict[str, str] = field(default_factory=dict)
    classes: ClassList | None = None

    @property
    def names(self) -> dict[int, str]:
        """The classes' names by id."""
        return {each.id: each.name for each in self.classes or ()}

    def after(
        self,
        stage: str,
        settings: Mapping[str, Any],
        kind: Kind,
        facts: HeaderFacts | None = None,
        shared_ids: bool | None = None,
    ) -> "Header":
        """The header of a stage's output."""
        return replace(
            self,
            kind=kind,
            stages=[*self.stages, {"stage": stage, "settings": dict(settings)}],
            shared_ids=self.shared_ids if shared_ids is None else shared_ids,
            facts=self.facts | (facts or HeaderFacts()),
        )

    def to_json(self) -> dict[str, Any]:
        document = {"format": "tmseg", "version": FORMAT_VERSION, **vars(self)}
        document |= {"facts": self.facts.to_json(), "skipped": dict(sorted(self.skipped.items()))}
        return document | {"classes": self.classes and [c._asdict() for c in self.classes]}

    def recipe(self) -> str:
        """A digest of the stages' settings, less those that were measured from the images."""

        def chosen(settings: dict[str, Any]) -> dict[str, Any]:
            measured = {"value_range", "view", "images"}
            measured |= {"topics"} if settings.get("auto_topics") else set()
            return {name: value for name, value in settings.items() if name not in measured}

        return json_digest([(each["stage"], chosen(each["settings"])) for each in self.stages])


def json_digest(value: Any) -> str:
    return bytes_digest(json.dumps(value, sort_keys=True, default=str).encode())


def bytes_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
