"""The converters of NNAPI's operations, by family. Importing a family's module declares them."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
