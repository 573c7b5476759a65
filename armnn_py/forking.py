"""Keeps a process usable that was forked while other threads were at work. Those threads do not exist in the child.

The child frees every `lock` that they held. It cannot free those of the import system, LLVM, numba or BLAS, so a fork
waits for the calls that may take one, which are marked with `delays_forks`.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar
from weakref import WeakSet

P = ParamSpec("P")
T = TypeVar("T")

# A call may itself be waiting for the thread that forks.
_PATIENCE_SECONDS = 60

_locks: WeakSet[Any] = WeakSet()


def lock() -> AbstractContextManager[Any]:
    """A reentrant lock. What it guards must be usable after each statement, since a child may get it at any."""
    made = threading.RLock()
    _locks.add(made)
    return made


_enrolling = lock()
_calls: WeakSet[Any] = WeakSet()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.calling = lock()
        """Held by this thread during a marked call, and by one that forks. So calls never wait for each other."""
        self.held_for_fork = ExitStack()
        with _enrolling:
            _calls.add(self.calling)


_thread = _Thread()


def delays_forks(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a function that may import a module or enter a library that has locks."""

    @functools.wraps(function)
    def marked(*arguments: P.args, **named: P.kwargs) -> T:
        with _thread.calling:
            return function(*arguments, **named)

    return marked


def _wait_for_calls() -> None:
    held = _thread.held_for_fork
    held.enter_context(_enrolling)
    for calling in list(_calls):
        if calling.acquire(timeout=_PATIENCE_SECONDS):
            held.callback(calling.release)


def _resume_calls() -> None:
    _thread.held_for_fork.close()


def _free_locks() -> None:
    _resume_calls()
    for each in _locks:
        # One that the forking thread holds stays as it is, for that thread to release.
        if each.acquire(blocking=False):
            each.release()
        else:
            each._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_calls, after_in_parent=_resume_calls, after_in_child=_free_locks)

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.12's, which takes no lock. That of 3.11 takes one for all instances of the class."""

        def __get__(self, instance: object, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
