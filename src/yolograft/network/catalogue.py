"""One view of every block that a row can name, ours and Ultralytics'."""

from __future__ import annotations

from dataclasses import dataclass
from inspect import Parameter

from torch import nn
from ultralytics.nn.modules import Detect

from yolograft.blocks import plugins, registry
from yolograft.errors import BlockError, did_you_mean
from yolograft.network import lscd_head, own_heads, stock_blocks  # noqa: F401 (importing a head registers it)


@dataclass(frozen=True)
class Entry:
    name: str
    module: type[nn.Module]
    parameters: dict[str, Parameter]  # what a row gives it, by spelled-out name
    takes_repeats: bool
    scales_width: bool  # whether `out_channels` is written before scaling
    spec: registry.BlockSpec | None  # None for Ultralytics' own

    @property
    def is_head(self) -> bool:
        return stock_blocks.is_head(self.module)

    @property
    def is_own_head(self) -> bool:
        """Whether it is a registered subclass of Detect, ours or a user's."""
        return self.spec is not None and issubclass(self.module, Detect)

    @property
    def keeps_width(self) -> bool:
        return self.spec is not None and self.spec.keeps_width

    @property
    def positional(self) -> list[str]:
        """The parameters that a list can give, in order."""
        return [name for name, each in self.parameters.items() if each.kind != each.KEYWORD_ONLY]


def lookup(name: str, attention: str = "yolo12") -> Entry:
    """Return the block that a row means by `name`, in any letter case."""
    stock_name = stock_blocks.spelling(name)
    if stock_name is None:
        plugins.load_entry_points()
    spec = registry.find("A2C2fV13" if (stock_name, attention) == ("A2C2f", "yolov13") else name)
    if spec and stock_name and spec.gives_way:  # to a class that a script has put among Ultralytics' own
        spec = None
    if spec and stock_name and spec.name.lower() == stock_name.lower():
        raise BlockError(f"your block {spec.name} has the name of one of Ultralytics'. Use @block(name=...) on it.")
    if spec:
        return _registered_entry(stock_name or spec.name, spec)
    module = stock_blocks.find(stock_name) if stock_name else None
    if stock_name is None or module is None:
        choices = [*(spec.name for spec in registry.registered()), *stock_blocks.names()]
        raise BlockError(
            f"there is no block named {name}.{did_you_mean(name, choices)} "
            "'yolograft blocks' lists them all; for one of your own, add blocks=my_blocks.py."
        )
    parameters = {each.name: each for each in stock_blocks.row_parameters(stock_name, module)}
    takes_repeats = stock_blocks.takes_repeats(stock_name, module)
    return Entry(stock_name, module, parameters, takes_repeats, stock_blocks.scales_width(stock_name, module), None)


def entries() -> list[Entry]:
    """Return the registered blocks, and then Ultralytics' own, leaving out torch's."""
    plugins.load_entry_points()
    stock = [name for name in sorted(stock_blocks.names()) if "." not in name and stock_blocks.find(name)]
    return [lookup(name) for name in [*(spec.name for spec in registry.registered()), *stock]]


def _registered_entry(name: str, spec: registry.BlockSpec) -> Entry:
    if issubclass(spec.module, Detect):
        return Entry(name, spec.module, own_heads.row_parameters(spec), False, False, spec)
    own_names = {each.name for each in spec.row_parameters}
    spelled = {spec.output_parameter: "out_channels"}
    if spec.output_parameter and not spec.is_bundled:  # in Ultralytics' style, so k, s and so on mean the same
        spelled |= {short: long for short, long in stock_blocks.LONG_NAMES.items() if long not in own_names}
    parameters = {spelled.get(each.name, each.name): each for each in spec.row_parameters}
    return Entry(name, spec.module, parameters, bool(spec.repeat_parameter), bool(spec.output_parameter), spec)
