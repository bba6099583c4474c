"""Many results on one picture, with a legend."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from tmseg.report.legend import LegendRow
from tmseg.report.lettering import font

THUMBNAIL = 320, 240
_CAPTION = 18
_GAP = 6
_LEGEND_WIDTH = 163
_LEGEND_LETTERS = 18


def thumbnail_shape(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(THUMBNAIL[1] / size[0], THUMBNAIL[0] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def contact_sheet(
    entries: Sequence[tuple[str, Sequence[Image.Image]]],
    columns: int | None = None,
    legend: Sequence[LegendRow] = (),
    captions: Sequence[str] = (),
) -> Image.Image:
    """Named groups of thumbnails, side by side; by default the sheet is roughly square.

    The `captions` say what each place in a group shows, and stand above every column.
    """
    group = max(len(pictures) for _, pictures in entries)
    columns = min(columns or max(1, round((len(entries) / group) ** 0.5)), len(entries))
    tile_width, tile_height = THUMBNAIL[0] + _GAP, THUMBNAIL[1] + _CAPTION + _GAP
    head = (_CAPTION + _GAP) * bool(captions)
    width, height = columns * group * tile_width, head + -(-len(entries) // columns) * tile_height
    across = width // _LEGEND_WIDTH
    size = width + _GAP, height + -(-len(legend) // across) * (_CAPTION + _GAP) + _GAP
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    for place, caption in enumerate([*captions] * columns):
        left = _GAP + place * tile_width
        draw.rectangle((left, _GAP, left + THUMBNAIL[0] - 1, _GAP + _CAPTION), "#e4e4e4")
        draw.text((left + _GAP, _GAP + 1), caption, "black", font(13))
    for number, (caption, pictures) in enumerate(entries):
        left = _GAP + number % columns * group * tile_width
        top = _GAP + head + number // columns * tile_height
        draw.text((left, top), caption[: 40 * group], "black", font(13))
        for position, picture in enumerate(pictures):
            sheet.paste(picture, (left + position * tile_width, top + _CAPTION))
    for number, row in enumerate(legend):
        left = _GAP + number % across * _LEGEND_WIDTH
        top = _GAP + height + number // across * (_CAPTION + _GAP)
        draw.rectangle((left, top, left + 15, top + 15), row.colour, "black")
        name = " ".join(row.name.split())[:_LEGEND_LETTERS]
        draw.text((left + 21, top), name, "black", font(13))
    return sheet
