"""Settings of the Gaussian mixtures."""

from dataclasses import dataclass

from tmseg.core.errors import SettingError
from tmseg.core.settings.base import Settings, setting

MAX_CLASSES = 64


@dataclass(frozen=True)
class MixtureSettings(Settings):
    """Gaussian mixtures on sparse samples in superpixels."""

    classes: str = setting("4-7", "Number of classes K, or a range LOW-HIGH to choose from.")
    sample: float = setting(0.1, "Share of each superpixel's pixels to fit on.", 1e-6, 1)
    penalty: float = setting(
        7.0, "Weight of the BIC's complexity term.", 0, 1e6, needs="mixture=em"
    )
    mixture: str = setting(
        "em", "Choose K by BIC, or let a variational mixture prune it.", of="em variational"
    )
    features: str = setting(
        "texture", "The source's 11 features, or colour and texture.", of="source texture"
    )
    superpixels: int = setting(600, "Roughly how many SLIC superpixels.", 1, 1_000_000)
    bic_size: int = setting(
        5000,
        "Score BIC as if the sample had this many pixels; 0 for its real size.",
        0,
        10**9,
        needs="mixture=em",
    )
    vote: bool = setting(
        True, "Vote in superpixels; --no-vote gives each pixel's own class, as it is."
    )
    connected: bool = setting(True, "Split classes into connected regions.", needs="vote")
    merge: float = setting(
        0.35,
        "Merge regions across borders up to this contrast; 0 for none.",
        0,
        1,
        needs="vote connected",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.candidates:
            raise SettingError(
                f"--classes must be K or LOW-HIGH, from 1 to {MAX_CLASSES}, not {self.classes}"
            )

    @property
    def candidates(self) -> range:
        ends = [end.strip() for end in str(self.classes).split("-")]
        if len(ends) > 2 or not all(e.isdecimal() and 1 <= int(e) <= MAX_CLASSES for e in ends):
            return range(0)
        return range(int(ends[0]), int(ends[-1]) + 1)
