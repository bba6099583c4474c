"""What `paint` remembers about a folder of masks between runs, in a hidden file inside it."""

import io
import json
from pathlib import Path
from typing import Any

from tmseg.core.errors import DataError
from tmseg.io.output.files import put_in_place


class Notes:
    """Tables of JSON values by name. They are read anew each time, as another server may write."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, table: str) -> dict[str, Any]:
        """One table, which is empty until something is put in it."""
        return self._tables().get(table, {})

    def update(self, table: str, entries: dict[str, Any]) -> None:
        """Add or replace entries. The caller holds the folder's lock."""
        tables = self._tables()
        if (new := tables.get(table, {}) | entries) != tables.get(table, {}):
            put_in_place(io.BytesIO(json.dumps(tables | {table: new}).encode()), self._path)

    def _tables(self) -> dict[str, Any]:
        try:
            return json.loads(self._path.read_bytes()) if self._path.exists() else {}
        except ValueError as error:
            raise DataError(f"{self._path} is damaged; restore or remove it") from error
