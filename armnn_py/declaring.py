"""Tables of functions, such as a format's converters, which each function enters by a decorator."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

C = TypeVar("C", bound=Callable[..., Any])


def declaring(table: dict[Any, Any]) -> Callable[..., Callable[[C], C]]:
    """A decorator that enters a function into the table under each key that it is given. The latest one counts."""
    return lambda *keys: lambda function: table.update(dict.fromkeys(keys, function)) or function


def import_families(package: str) -> None:
    """Importing a module declares its functions, so a new family needs no entry in a list."""
    for family in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{family.name}")
