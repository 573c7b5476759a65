"""For the loops that NumPy cannot express."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def compiled(loop: Callable[..., T]) -> Callable[..., T]:
    """numba is imported, and compiles the loop or reads it from its cache, only when the loop first runs."""

    @cache
    def machine_code() -> Any:
        import numba

        settings: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
        try:
            return numba.njit(cache=True, **settings)(loop)
        except RuntimeError:  # numba found no folder that it may write to
            return numba.njit(**settings)(loop)

    return lambda *arguments: machine_code()(*arguments)
