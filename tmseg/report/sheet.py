"""Many results on one picture, with a legend."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from tmseg.report.legend import LegendRow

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
) -> Image.Image:
    """Captioned groups of thumbnails, side by side; by default the sheet is roughly square."""
    group = max(len(pictures) for _, pictures in entries)
    columns = min(columns or max(1, round((len(entries) / group) ** 0.5)), len(entries))
    tile_width, tile_height = THUMBNAIL[0] + _GAP, THUMBNAIL[1] + _CAPTION + _GAP
    width, height = columns * group * tile_width, -(-len(entries) // columns) * tile_height
    across = width // _LEGEND_WIDTH
    size = width + _GAP, height + -(-len(legend) // across) * (_CAPTION + _GAP) + _GAP
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for number, (caption, pictures) in enumerate(entries):
        left = _GAP + number % columns * group * tile_width
        top = _GAP + number // columns * tile_height
        draw.text((left, top), caption[: 40 * group], fill="black", font=font)
        for position, picture in enumerate(pictures):
            sheet.paste(picture, (left + position * tile_width, top + _CAPTION))
    for number, row in enumerate(legend):
        left = _GAP + number % across * _LEGEND_WIDTH
        top = _GAP + height + number // across * (_CAPTION + _GAP)
        draw.rectangle((left, top, left + 15, top + 15), row.colour, "black")
        name = " ".join(row.name.split())[:_LEGEND_LETTERS]
        draw.text((left + 21, top), name, fill="black", font=font)
    return sheet
