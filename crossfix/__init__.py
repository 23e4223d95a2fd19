"""Crossfix: indoor positions of Bluetooth tags. docs/reference/api.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossfix.api import InputError, Score, Site, evaluate, load_site, locate, train

__all__ = ["InputError", "Score", "Site", "evaluate", "load_site", "locate", "train"]


def __getattr__(name: str) -> Any:
    """Load the API when it is first used, so that the command line starts without it."""
    if name not in __all__:
        raise AttributeError(f"module 'crossfix' has no attribute {name!r}")
    return getattr(import_module("crossfix.api"), name)
