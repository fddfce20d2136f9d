"""From a table to a tracked, reproducible neural model whose scores can be believed.

Importing this changes nothing in the process, and loads nothing until it is used.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foldwise.api import fit, load
    from foldwise.estimators import FoldwiseClassifier, FoldwiseRegressor

__version__ = "0.2.0"
__all__ = ["FoldwiseClassifier", "FoldwiseRegressor", "fit", "load"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    module = "estimators" if name.startswith("Foldwise") else "api"
    return getattr(importlib.import_module(f"foldwise.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
