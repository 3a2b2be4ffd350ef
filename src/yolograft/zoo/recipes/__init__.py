"""Necks and heads that are nothing but an arrangement of ordinary rows, one paper a file.

A recipe adds rows to a draft, and returns the row that it ends in for each stride. Its keywords are its options.
"""

from collections.abc import Callable

from yolograft.zoo.recipes.asf import asf
from yolograft.zoo.recipes.asff import asff
from yolograft.zoo.recipes.bifpn import bifpn
from yolograft.zoo.recipes.dyhead import dyhead
from yolograft.zoo.recipes.slim_neck import slim_neck

Recipe = Callable[..., dict[int, int]]

NECKS: dict[str, Recipe] = {"BiFPN": bifpn, "Slim-neck": slim_neck, "ASF": asf}
HEADS: dict[str, Recipe] = {"ASFF": asff, "DyHead": dyhead}  # they go in front of the head that the model has
