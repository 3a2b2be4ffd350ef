"""Putting one class of ours in front of the classes that Ultralytics has for each task."""

from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    Mixin = Any  # what it inherits is only known once it is mixed in
else:
    Mixin = object


@cache
def mixed(mixin: type, stock: type) -> type:
    """The name stays, because Ultralytics tells trainers from predictors by it."""
    return stock if issubclass(stock, mixin) else type(stock.__name__, (mixin, stock), {})
