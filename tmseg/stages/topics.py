"""`fit-lda`, `fit-slda` and `infer`."""

from dataclasses import asdict, replace
from functools import partial

import numpy as np

from tmseg.errors import DataError
from tmseg.io.schema import topic_settings
from tmseg.records import Batch, Record, Source, digest
from tmseg.settings import InferSettings, SpatialLdaSettings, TopicSettings
from tmseg.stages.run import Run
from tmseg.topics.adjacency import word_affinity
from tmseg.topics.fitting import fit_topics
from tmseg.topics.gibbs import TopicMap, TopicModel


def fit(words: Source, settings: TopicSettings, run: Run) -> Batch:
    """LDA or Spatial LDA, by the type of `settings`."""
    records = [words.load(key) for key in words.keys]
    facts, centres = words.header.facts, words.shared["centres"]
    fitted = fit_topics(
        [record.arrays["words"] for record in records],
        len(centres),
        settings,
        patch=facts["patch"],
        affinity=word_affinity(centres) if facts["features"] == "dinov2" else None,
        keys=words.keys,
        seed=run.seed,
        workers=run.workers,
    )
    model = fitted.model
    header = words.header.after(
        "fit-slda" if isinstance(settings, SpatialLdaSettings) else "fit-lda",
        asdict(model.settings) | {"auto_topics": settings.topics == "auto", "seed": run.seed},
        "topics",
        topic_model=asdict(model.settings),
        model=digest(model.topic_word),
    )

    def label(position: int) -> Record:
        return _topic_record(records[position], fitted.label(position))

    labelled = run.workers.map(label, range(len(records)), len(records), "labels")
    shared = words.shared | {"topic_word": model.topic_word, "trace": fitted.trace}
    return Batch(header, labelled, shared)


def _topic_record(words: Record, result: TopicMap) -> Record:
    arrays = {"labels": result.labels, "probabilities": result.probabilities.astype(np.float16)}
    return Record(words.key, words.geometry, arrays)


def load_model(topics: Source) -> TopicModel:
    facts, topic_word = topics.header.facts, topics.shared["topic_word"]
    settings = replace(topic_settings(facts["topic_model"]), topics=len(topic_word))
    return TopicModel(settings, facts["patch"], topic_word)


def infer(words: Source, topics: Source, settings: InferSettings, run: Run) -> Batch:
    model = load_model(topics)
    if words.header.facts["codebook"] != topics.header.facts["codebook"]:
        raise DataError(
            f"{words.name} holds words from another codebook than the model {topics.name}; "
            f"make them with quantize --codebook {topics.name}"
        )
    sweeps = model.sweeps(settings.iterations)
    header = words.header.after(
        "infer", {"iterations": sweeps, "seed": run.seed}, "labels", model=digest(model.topic_word)
    )
    return Batch(header, run.each(partial(_infer, model, sweeps, run.seed), words, "infer"))


def _infer(model: TopicModel, sweeps: int, seed: int, words: Record) -> Record:
    return _topic_record(
        words, model.infer(words.arrays["words"], sweeps, seed=seed, key=words.key)
    )
