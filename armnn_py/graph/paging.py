"""Keeps a model's large weights on disk. Once a backend has packed its own copy, only another compilation reads them.

They go to a temporary file that has no name. The model's own file would do, but it may be overwritten meanwhile.
"""

from __future__ import annotations

import mmap
import os
import tempfile
import weakref
from typing import BinaryIO

import numpy as np

from armnn_py.graph.tensor import Array

_LEAST_BYTES, _FILE_BYTES = 2**18, 2**28


class _Pages(mmap.mmap):
    """Read-only, so that dropping them from memory loses nothing."""


class PageFile:
    _file: BinaryIO
    _process = 0
    _pages: _Pages | None = None

    def kept(self, array: Array) -> Array:
        """An equal read-only array, which takes memory only while it is in use."""
        if array.nbytes < _LEAST_BYTES:
            return array
        try:
            # A forked child shares the file, and must not write where its parent will.
            is_ours = self._process == os.getpid()
            if self._pages is None or not is_ours or self._file.tell() + array.nbytes > len(self._pages):
                self._pages, self._file = None, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                self._process = os.getpid()
                weakref.finalize(self, self._file.close)
                self._file.truncate(max(array.nbytes, _FILE_BYTES))
                self._pages = _Pages(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            start = self._file.tell()
            np.ascontiguousarray(array).tofile(self._file)
            self._file.seek(-self._file.tell() % mmap.PAGESIZE, 1)
        except OSError:
            # A full disk only costs memory.
            return array
        return np.ndarray(array.shape, array.dtype, self._pages, start)

    def __reduce__(self) -> tuple[type[PageFile], tuple[()]]:
        return PageFile, ()


def pages_of(array: Array) -> _Pages | None:
    """Those that hold an array from a `PageFile`, or a view of one."""
    owner: object = array
    while not isinstance(owner, _Pages | None):
        owner = getattr(owner, "base", None)
    return owner


def page_out(array: Array) -> None:
    """Gives back the memory of such an array, and of its neighbours. Any other array is left alone."""
    if (pages := pages_of(array)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        pages.madvise(mmap.MADV_DONTNEED)
