"""Settings of the masks and of `refine`."""

from dataclasses import dataclass

from tmseg.core.errors import SettingError
from tmseg.core.settings.base import Settings, setting


@dataclass(frozen=True)
class MaskSettings(Settings):
    """The frequency and connection masks."""

    method: str = setting("connection", "The F-mask or the C-mask.", of="frequency connection")
    size: int | None = setting(
        None, "Window side S in cells, odd.  [default: 11; 3 for frequency]", 3, 63
    )
    proportion: float = setting(
        0.3, "Connected share P of the window that keeps a label.", 0, 1, needs="method=connection"
    )
    iterations: int | None = setting(
        None, "Number of passes I.  [default: 50; 1 for frequency]", 0, 10_000
    )
    auto: bool = setting(False, "Choose S, P and I for each image, without truth.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window % 2 == 0:
            raise SettingError(
                f"--size must be odd, so that a window has a centre, not {self.size}"
            )

    @property
    def window(self) -> int:
        return self.size or (11 if self.method == "connection" else 3)

    @property
    def passes(self) -> int:
        if self.iterations is not None:
            return self.iterations
        return 50 if self.method == "connection" else 1


@dataclass(frozen=True)
class RefineSettings(Settings):
    """Moving labels onto an image's edges."""

    radius: int = setting(8, "How far an edge may move, in pixels, with --images.", 1, 100)
