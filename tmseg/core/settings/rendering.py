"""Settings of `render`."""

from dataclasses import dataclass

from tmseg.core.settings.base import Settings, setting


@dataclass(frozen=True)
class RenderSettings(Settings):
    """What a contact sheet or a report shows."""

    limit: int = setting(200, "Images on a sheet or in a report, at most.", 1, 1000)
    columns: int | None = setting(None, "Images across a sheet.  [default: a square sheet]", 1, 50)
    order: str | None = setting(
        None,
        "Which images come first.  [default: in a report, the worst or the least sure]",
        of="name worst confidence",
    )
