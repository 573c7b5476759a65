"""The disk cache of compiled code. It is only ever a shortcut: an entry that is missing or damaged is built again."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from armnn_py.atomic import PARTIAL_SUFFIX, write_file
from armnn_py.errors import FormatError

MOST_BYTES = 256 * 2**20
_SUFFIX = ".armnn-code"


def folder() -> Path:
    if chosen := os.environ.get("ARMNN_PY_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("armnn-py")


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns, from disk if it was stored under `key`, which must cover all that it depends on."""
    name = hashlib.sha256(key.encode()).hexdigest()
    path = folder() / (name + _SUFFIX)
    with suppress(OSError):
        entry = path.read_bytes()
        if entry[:32] == _checksum(name, entry[32:]):
            with suppress(OSError):
                os.utime(path)
            return entry[32:]
    content = build()
    with suppress(FormatError, OSError):
        _store(path, _checksum(name, content) + content)
    return content


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _store(path: Path, entry: bytes) -> None:
    # Entries are executed, so nobody else may write them.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_file(path, _SUFFIX, [entry])
    _evict(path.parent)


def _evict(cache: Path) -> None:
    """Removes the entries used longest ago, until the rest fit."""
    entries = [(each.stat(), each.path) for each in os.scandir(cache) if each.name.endswith((_SUFFIX, PARTIAL_SUFFIX))]
    excess = sum(status.st_size for status, _ in entries) - MOST_BYTES
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns):
        if excess <= 0:
            break
        os.unlink(path)
        excess -= status.st_size
