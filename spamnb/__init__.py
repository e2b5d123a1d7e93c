"""spamnb, a naive Bayes spam filter. docs/python.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spamnb.errors import MailError, ModelError, SpamnbError
    from spamnb.judging.classifier import Classifier, Explanation, Result
    from spamnb.judging.sorter import Sorter
    from spamnb.settings import Settings
    from spamnb.training.runs import forget, learn, train

__version__ = "0.3.0"
__all__ = ["Classifier", "Explanation", "MailError", "ModelError", "Result", "Settings", "Sorter"]
__all__ += ["SpamnbError", "forget", "learn", "train"]
_HOMES = ("errors", "settings", "judging.classifier", "judging.sorter", "training.runs")


def __getattr__(name: str) -> object:
    """Import a name on first use, so that a delivery does not pay for training's imports."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"spamnb.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'spamnb' has no attribute {name!r}")
