"""The stages `fit-lda`, `fit-slda` and `infer`: from visual words to topics."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import Header, HeaderFacts, Kind
from tmseg.core.records import Record, Source, digest, unchanged
from tmseg.core.settings.topics import InferSettings, SpatialLdaSettings, TopicSettings
from tmseg.features.protocol import descriptor_class
from tmseg.io.artifacts.schema import topic_settings
from tmseg.stages.relabelling import Relabelling, relabel
from tmseg.stages.run import Run
from tmseg.topics.words.adjacency import word_affinity
from tmseg.topics.words.fitting import fit_topics
from tmseg.topics.words.gibbs import TopicMap, TopicModel


def fit_header(words: Header, settings: TopicSettings, seed: int) -> Header:
    """The header that `fit` will give, as far as it is known before the fit has run."""
    stage = "fit-slda" if isinstance(settings, SpatialLdaSettings) else "fit-lda"
    resolved = asdict(settings) | {"auto_topics": settings.topics == "auto", "seed": seed}
    return words.after(stage, resolved, Kind.TOPICS)


def fit(words: Source, settings: TopicSettings, run: Run) -> Source:
    """Fit LDA or Spatial LDA, by the type of `settings`.

    The result holds the model in its shared arrays, and each image's topics as its records.
    """
    records = {record.key: record for record in run.each(unchanged, words, "words")}
    facts, centres = words.header.facts, words.shared["centres"]
    by_cosine = descriptor_class(facts.features).emphasis is None
    fitted = fit_topics(
        [record.arrays["words"] for record in records.values()],
        len(centres),
        settings,
        patch=facts.patch or 1,
        affinity=word_affinity(centres) if by_cosine else None,
        keys=list(records),
        seed=run.seed,
        workers=run.workers,
    )
    model, positions = fitted.model, {key: position for position, key in enumerate(records)}
    header = fit_header(words.header, settings, run.seed)
    header.stages[-1]["settings"] |= asdict(model.settings)
    own = HeaderFacts(topic_model=asdict(model.settings), model=digest(model.topic_word))

    def label(key: str) -> Record:
        return _topic_record(records[key], fitted.label(positions[key])).made_from(records[key])

    return Source(
        words.name,
        replace(header, facts=header.facts | own),
        list(records),
        unchanged,  # There is nothing to read: the fit is in memory.
        words.shared | {"topic_word": model.topic_word, "trace": fitted.trace},
        decode=label,
        stamp=words.stamp,
        local=True,
    )


def _topic_record(words: Record, result: TopicMap) -> Record:
    arrays = {"labels": result.labels, "probabilities": result.probabilities.astype(np.float16)}
    return Record(words.key, Kind.TOPICS, words.geometry, arrays)


@dataclass(frozen=True)
class Inferring:
    """The step that labels one image's visual words with a fitted topic model."""

    model: TopicModel
    sweeps: int
    seed: int

    @classmethod
    def of(cls, topics: Source, settings: InferSettings, seed: int) -> "Inferring":
        """The step for the model in the artifact `topics`."""
        facts, topic_word = topics.header.facts, topics.shared["topic_word"]
        sampler = replace(topic_settings(facts.topic_model or {}), topics=len(topic_word))
        model = TopicModel(sampler, facts.patch or 1, topic_word)
        return cls(model, model.sweeps(settings.iterations), seed)

    def header(self, words: Header) -> Header:
        """The header of the labels."""
        settings = {"iterations": self.sweeps, "seed": self.seed}
        return words.after(
            "infer", settings, Kind.LABELS, HeaderFacts(model=digest(self.model.topic_word))
        )

    def __call__(self, words: Record) -> Record:
        result = self.model.infer(words.arrays["words"], self.sweeps, seed=self.seed, key=words.key)
        return replace(_topic_record(words, result), kind=Kind.LABELS)


def infer(words: Source, topics: Source, settings: InferSettings, run: Run) -> Source:
    """Label new images' words with a saved topic model, under any names that `relabel` gave it."""
    if words.header.facts.codebook != topics.header.facts.codebook:
        raise DataError(
            f"{words.name} holds words from another codebook than the model {topics.name}; "
            f"make them with quantize --codebook {topics.name}"
        )
    step = Inferring.of(topics, settings, run.seed)
    labels, change = (
        words.derive(step.header(words.header), step),
        Relabelling.kept_in(topics.header),
    )
    return relabel(labels, change) if change else labels
