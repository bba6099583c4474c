"""What a set of masks holds, labels or boundaries, and how its values are to be read."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import ClassList, Header, HeaderFacts, Kind, LabelClass
from tmseg.io.artifacts.schema import marked_header
from tmseg.io.masks import berkeley
from tmseg.io.masks.appearance import Look, predicted_kind, true_kind
from tmseg.io.masks.class_lists import ids_by_name, is_named, real_classes, renamed
from tmseg.io.masks.legend import Legend, fractions_error
from tmseg.io.masks.legend_rules import class_legend
from tmseg.io.masks.map_planes import MapPlane
from tmseg.io.masks.msrc import MSRC_CLASSES, is_msrc
from tmseg.io.masks.numbered import check_not_numbered, object_legend
from tmseg.io.masks.options import MapOptions, TruthOptions
from tmseg.io.masks.stored_map import MAP_KINDS, Tally, colour_codes
from tmseg.io.masks.strengths import StrengthScale
from tmseg.io.masks.value_counts import ValueCounts, Wanted, count_values
from tmseg.io.output.png_writer import palette
from tmseg.parallel import Workers

Meaning = Legend | StrengthScale | None  # None for the Berkeley formats.


def own_header(maps: Iterable[MapPlane], indexed: Header | None) -> Header | None:
    """The header of files that are all tmseg's. Ids are shared only if one model made them."""
    header = indexed
    for mark in (each.mark for each in maps if not indexed or indexed.facts.objects):
        if mark.get("kind") not in MAP_KINDS:
            return indexed and header
        each = marked_header(mark)
        header = header or each
        by_name = each.classes and each.classes == header.classes
        if header.facts.objects and header.classes:  # A file may add a class for its ground.
            header = replace(header, classes=_merged(each.classes or (), header.classes))
        elif not (each.shared_ids and (by_name or each.facts.model == header.facts.model)):
            header = replace(header, shared_ids=False, classes=None)
    return header


def _merged(first: ClassList, second: ClassList) -> ClassList:
    by_id = {each.id: each for each in first + second}
    return tuple(by_id[id_] for id_ in sorted(by_id))


def decide(
    name: str,
    planes: Mapping[str, list[MapPlane]],
    others: Iterable[MapPlane],
    own: Header | None,
    options: MapOptions,
    workers: Workers,
) -> tuple[Header, Meaning, ValueCounts]:
    """A set's header, how its values are to be read, and the count that this rests on.

    `planes` are the maps that are needed, and `others` some more of their set. `own` is the header
    of a set that tmseg wrote. As labels, such a set is not counted at all.
    """
    maps = [each for annotators in planes.values() for each in annotators]
    is_truth, counts = isinstance(options, TruthOptions), ValueCounts()
    if not (is_truth or own) and _are_berkeley(name, maps):
        return Header(Kind.BERKELEY), None, counts
    told = options.kind or (Kind.LABELS if options.objects else None)
    if options.expected is Kind.LABELS or not is_truth:
        told = told or options.expected
    checked = options.maybe_objects and not (options.names or options.objects)
    if is_truth or not own:
        wanted = Wanted(not told, told != Kind.LABELS, checked or options.objects, options.objects)
        counts = count_values(maps, others, wanted, workers)
    if not (own or counts.maps):
        return Header(Kind.BERKELEY), None, counts
    header = own or (marked_header(counts.mark) if counts.mark else None)
    kind = header.kind if header else Kind(told or _kind(name, planes, counts, options))
    if kind == Kind.BOUNDARIES:
        return header or Header(kind), StrengthScale.of(counts), counts
    if counts.fractions:
        raise fractions_error(counts.fractions)
    if header:
        legend = _own_legend(name, header, counts, options, bool(own))
        listed = header.classes is not None or (is_truth and header.shared_ids)
        return replace(header, classes=legend.classes if listed else None), legend, counts
    if checked:
        check_not_numbered(counts, options, name)
    if is_truth and not options.names and is_msrc([each.name for each in maps], counts):
        options = replace(options, names=MSRC_CLASSES)
    legend = (object_legend if options.objects else class_legend)(counts, options, name)
    shared = is_truth or options.shared_ids or options.objects or bool(options.names)
    facts = HeaderFacts(objects=options.objects or None)
    classes = legend.classes if shared else None
    return Header(kind, [], shared, facts, classes=classes), legend, counts


def _are_berkeley(name: str, maps: list[MapPlane]) -> bool:
    mats = [each for each in maps if each.path and each.path.suffix.lower() == ".mat"]
    if mats and len(mats) < len(maps):
        raise DataError(f"{name}: holds both .mat files and pictures; keep them apart")
    return bool(mats) and berkeley.is_berkeley(mats[0].fetched().content, mats[0].name)


def _kind(
    name: str, planes: Mapping[str, list[MapPlane]], counts: ValueCounts, options: MapOptions
) -> Kind:
    looks = {each.name: each.look for each in counts.maps if each.look}
    if not isinstance(options, TruthOptions):
        if all(each.is_signed and each.highest != 255 for each in counts.maps):
            return Kind.LABELS  # An argmax gives signed integers, and no edge detector does.
        kind = predicted_kind(set(looks.values()), options.shared_ids or bool(options.names))
    elif any({Look.AREAS, Look.LINES} <= {looks.get(m.name) for m in ms} for ms in planes.values()):
        raise DataError(f"{name}: annotators' files differ in kind; give --truth-kind")
    else:
        kind = true_kind(set(looks.values()), options.expected is Kind.BOUNDARIES)
    if kind is None:
        raise DataError(
            f"{name}: these grey values could be label ids or boundary strengths; "
            f"say which with {options.prefix}kind labels or {options.prefix}kind boundaries"
        )
    return kind


def _own_legend(
    name: str, header: Header, counts: ValueCounts, options: MapOptions, all_own: bool
) -> Legend:
    """tmseg's files keep their ids, also those whose mark an editor has dropped."""
    own, objects = header.classes, bool(header.facts.objects)
    classes: ClassList = renamed(own, options.names) or own or ()
    if isinstance(options, TruthOptions) and not (own or objects):
        ids = counts.own_ids.values.tolist()
        classes = real_classes(options.names or ()) or tuple(LabelClass(n, str(n)) for n in ids)
    if unlisted := set(counts.own_ids.values.tolist() * (not objects)) - {c.id for c in classes}:
        raise DataError(f"{name}: the class list has no id {some(map(str, sorted(unlisted)))}")
    colours = np.concatenate([counts.colours.values, counts.entries.values & 0xFFFFFF])
    edited = all_own or bool(colours.size and np.isin(colours, colour_codes(palette(own))).all())
    legend = Legend(classes, objects=objects, void_values=() if objects else (65535,))
    if not (all_own or objects):
        foreign = replace(counts, colours=Tally(), entries=Tally()) if edited else counts
        names = classes if is_named(classes) else None
        if options.names and ids_by_name(classes).items() - ids_by_name(options.names).items():
            raise DataError(
                f"{name}: tmseg's files here have other ids than --names gives the rest"
            )
        legend = class_legend(foreign, replace(options, names=names, void=(), strokes=False), name)
        legend = replace(legend, classes=_merged(legend.classes, classes))
    void_words = ("255",) * counts.has_void
    legend = replace(legend, own_palette=edited, own_classes=own, void_words=void_words)
    return legend.with_void(options.void)
