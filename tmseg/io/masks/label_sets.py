"""The legend of a set in which tmseg's own PNGs, other tools' masks, or both may lie."""

from dataclasses import replace

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import Kind, LabelClass
from tmseg.io.masks.class_lists import is_named, real_classes
from tmseg.io.masks.legend import Legend
from tmseg.io.masks.legend_rules import Rules, decide
from tmseg.io.masks.stored_map import colour_codes
from tmseg.io.masks.value_counts import Survey, Tally
from tmseg.io.output.png_mark import marked_header
from tmseg.io.output.png_writer import palette


def legend_of(survey: Survey, rules: Rules) -> Legend:
    """tmseg's files keep their ids, also those whose text chunk an editor has dropped."""
    if not survey.mark:
        return decide(survey, rules)
    if survey.mark["kind"] != Kind.LABELS:
        raise DataError(f"{rules.source} holds {survey.mark['kind']}, but labels are being read")
    own = marked_header(survey.mark).classes
    names = rules.names or (own if is_named(own) else None)
    colours = np.concatenate([survey.colours.values, survey.entries.values & 0xFFFFFF])
    edited = bool(colours.size and np.isin(colours, colour_codes(palette(own))).all())
    if edited:
        survey = replace(survey, colours=Tally(), entries=Tally())
    legend = decide(survey, replace(rules, names=names, void=None, strokes=False))
    listed = {each.id: each for each in (*legend.classes, *real_classes(names or own or ()))}
    if not names:
        ids = survey.own_ids.values.tolist()
        listed = {id_: LabelClass(id_, str(id_)) for id_ in ids} | listed
    legend = replace(legend, classes=tuple(listed[id_] for id_ in sorted(listed)))
    legend = replace(legend, own_classes=own, own_palette=edited)
    if survey.has_void:
        legend = replace(legend, void_words=legend.void_words or ("255",))
    if (id_ := rules.void_class(legend.classes)) is None:
        return legend
    return replace(legend.without(id_), void_words=(*legend.void_words, str(rules.void)))


def described(count: int, legend: Legend, has_classes: bool = True) -> str:
    """Such as '40 label maps, 3 classes, void 255'."""
    parts = [counted(count, "label map")]
    if has_classes and legend.classes:
        parts.append(counted(len(legend.classes), "class", "classes"))
    parts.append(f"void {' and '.join(legend.void_words)}" if legend.void_words else "no void")
    if legend.smoothed_top:
        parts.append("anti-aliased edges cut at half")
    return ", ".join(parts)


def counted(count: int, one: str, several: str | None = None) -> str:
    return f"{count} {one if count == 1 else several or one + 's'}"
