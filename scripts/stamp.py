"""Print a digest of some flags and sources, for the Makefile. It needs only the standard library.

Usage: stamp.py FLAGS [FILE | FOLDER | CONFIG.toml:TABLE]...
"""

import hashlib
import sys
import tomllib
from pathlib import Path


def state(source: str) -> object:
    config, separator, table = source.rpartition(".toml:")
    if separator:
        return tomllib.loads(Path(config + ".toml").read_text("utf-8-sig")).get(table)
    path = Path(source)
    if path.is_dir():
        return [(p.name, p.stat().st_size, p.stat().st_mtime_ns) for p in sorted(path.iterdir())]
    return path.read_bytes()


if __name__ == "__main__":
    flags, *sources = sys.argv[1:]
    print(hashlib.sha256(repr([flags.split(), *map(state, sources)]).encode()).hexdigest()[:12])
