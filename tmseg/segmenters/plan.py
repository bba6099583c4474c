"""`segment`'s options and a config's tables, resolved into each stage's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from tmseg.core.errors import SettingError, suggestion
from tmseg.core.settings.base import Settings, flag_of
from tmseg.core.settings.boundaries import CutSettings
from tmseg.parallel import Workers
from tmseg.stages.run import Run

AnySettings = TypeVar("AnySettings", bound=Settings)
Tables = Mapping[str, Mapping[str, Any]]
_RUN = ("seed", "weights", "device")
# Options that every method takes, and that any stage's table may hold.
COMMON_OPTIONS = frozenset(
    {"method", "model", "save_model", "seed", "jobs", "scheduler", "quiet", "config", "output"}
    | {"max_side", "bands", "only", "recursive", "skip_bad", "clean", "resume"}
)
_IN_ANY_TABLE = COMMON_OPTIONS | {*_RUN, "regions", "images", "kind", "patch", "void", "names"}
_IN_ANY_TABLE |= {"shared_ids", *(each.name for each in fields(CutSettings))}


@dataclass(frozen=True)
class Plan:
    """A flag beats the config's [segment] table, which beats the table of the stage."""

    flags: Mapping[str, Any] = field(default_factory=dict)
    tables: Tables = field(default_factory=dict)
    workers: Workers = field(default_factory=Workers)

    @property
    def options(self) -> dict[str, Any]:
        """The flags, with what the [segment] table adds that none of them rules out."""
        table = dict(self.tables.get("segment", {}))
        ruled_out = set()
        if self.flags.keys() & {"threshold", "count"}:
            ruled_out |= {"threshold", "count"}
        if self.flags.get("method", table.get("method")) != table.get("method") and (
            "method" in table or self.flags["method"] != "topics"
        ):
            ruled_out |= {"features", "model"}
        if self.flags.keys() & FIXED_BY_A_MODEL:
            ruled_out |= {"model"}
        if "model" in self.flags:
            ruled_out |= {"method", *FIXED_BY_A_MODEL}
        return {name: v for name, v in table.items() if name not in ruled_out} | dict(self.flags)

    def get(self, name: str, table: str, default: Any = None) -> Any:
        return self.options.get(name, self.tables.get(table, {}).get(name, default))

    def settings(
        self, kind: type[AnySettings], table: str, *options: str, **defaults: Any
    ) -> AnySettings:
        """A stage's settings: the named `options`, over its table, over the `defaults`."""
        given = {name: value for name, value in self.options.items() if name in options}
        values = defaults | dict(self.tables.get(table, {})) | given
        return kind(**{f.name: values[f.name] for f in fields(kind) if f.name in values})

    def check_table(self, table: str, *kinds: type[Settings]) -> None:
        known = _IN_ANY_TABLE | {each.name for kind in kinds for each in fields(kind)}
        for key in self.tables.get(table, {}).keys() - known:
            raise SettingError(f"[{table}] has no key '{key}'; {suggestion(key, known)}")

    def cut(self, threshold: float) -> CutSettings:
        """Where regions are cut; at `threshold` unless something says otherwise."""
        for values in (self.options, self.tables.get("regions", {})):
            wanted = CutSettings(values.get("threshold"), values.get("count"))
            if wanted != CutSettings():
                return wanted
        return CutSettings(threshold)

    def run(self, table: str) -> Run:
        given = {name: self.get(name, table) for name in _RUN}
        return Run(workers=self.workers, **{n: v for n, v in given.items() if v is not None})

    def over(self, stored: Tables | None) -> "Plan":
        """This plan, with a saved model's tables beneath its own."""
        tables = {name: dict(table) for name, table in (stored or {}).items()}
        for name, table in self.tables.items():
            replaces = name in ("regions", "mask")  # Their keys exclude one another.
            tables[name] = ({} if replaces else tables.get(name, {})) | dict(table)
        return replace(self, tables=tables)

    def refuse(self, names: Any, reason: str) -> None:
        for name in sorted(self.flags.keys() & set(names)):
            raise SettingError(f"{flag_of(name)} {reason}")


FIXED_BY_A_MODEL = frozenset(
    {"features", "words", "patch", "topics", "iterations", "sampler", "classes", "sample"}
)
