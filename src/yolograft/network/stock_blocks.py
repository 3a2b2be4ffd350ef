"""Ultralytics' own blocks: what a row may say to each, and having Ultralytics build one."""

from __future__ import annotations

from importlib import import_module
from inspect import Parameter
from typing import Any, TypeGuard

from torch import nn
from ultralytics.nn import tasks

from yolograft.blocks.registry import constructor_parameters
from yolograft.compat import seams
from yolograft.graph.rows import thawed
from yolograft.graph.value import Graph, Scale

LONG_NAMES = {
    "c2": "out_channels",
    "k": "kernel_size",
    "s": "stride",
    "p": "padding",
    "g": "groups",
    "d": "dilation",
    "e": "expansion",
    "act": "activation",
}
_FROM_THE_GRAPH = {"c1", "ch", "reg_max", "end2end"}
# Exceptions to "the builder supplies the input's width, and scales the output's", from parse_model.
_UNSCALED = {"HGStem", "HGBlock", "ResNetLayer", "Classify", "Index", "TorchVision", "RepConv"}
_ROW_GIVES_INPUT = {"ResNetLayer", "RepConv"}
_ROW_GIVES_OUTPUT = {"Index", "TorchVision"}
_TORCH_TOLD_ITS_WIDTHS = {"nn.ConvTranspose2d"}


def names() -> list[str]:
    """Return the names of the blocks that stock graphs can use, but for torchvision's."""
    own = [name for name, value in vars(tasks).items() if _is_block(value) and ".modules." in value.__module__]
    return own + [f"nn.{name}" for name, value in vars(nn).items() if _is_block(value)]


def find(name: str) -> type[nn.Module] | None:
    home, _, short = name.rpartition(".")
    module = import_module(home) if home == "torchvision.ops" else {"": tasks, "nn": nn}.get(home)
    value = getattr(module, short, None)
    return value if _is_block(value) and not issubclass(value, tasks.BaseModel | tasks.Ensemble) else None


def spelling(name: str) -> str | None:
    """Return the stock block that `name` means, in any letter case."""
    name = name.replace("torch.nn.", "nn.")
    if find(name):
        return name
    prefix, home = ("nn.", nn) if name.lower().startswith("nn.") else ("", tasks)
    short = name.lower().removeprefix(prefix)
    return next((prefix + known for known in vars(home) if known.lower() == short and find(prefix + known)), None)


def is_head(module: type[nn.Module]) -> bool:
    is_ours = module.__module__.startswith("yolograft.") and issubclass(module, tasks.SemanticSegment)
    return is_ours or issubclass(module, tasks.Detect) or module.__module__ == tasks.Detect.__module__


def takes_repeats(name: str, module: type[nn.Module]) -> bool:
    return [each.name for each in constructor_parameters(module)[:3]] == ["c1", "c2", "n"] or name == "HGBlock"


def scales_width(name: str, module: type[nn.Module]) -> bool:
    has_width = any(each.name == "c2" for each in constructor_parameters(module))
    return name in _TORCH_TOLD_ITS_WIDTHS or (has_width and name not in _UNSCALED)


def row_parameters(name: str, module: type[nn.Module]) -> list[Parameter]:
    """Return what a row gives this block, in order, with Ultralytics' one-letter names spelled out."""
    parameters = constructor_parameters(module)
    if "." in name:
        return parameters[1:] if name in (*_TORCH_TOLD_ITS_WIDTHS, "nn.BatchNorm2d") else parameters
    supplied = (
        set() if name in _ROW_GIVES_INPUT else _FROM_THE_GRAPH | ({"n"} if takes_repeats(name, module) else set())
    )
    if name in _ROW_GIVES_OUTPUT:
        parameters.insert(0, Parameter("c2", Parameter.POSITIONAL_OR_KEYWORD))
    return [each.replace(name=LONG_NAMES.get(each.name, each.name)) for each in parameters if each.name not in supplied]


def build(name: str, args: list[Any], repeats: int, widths: int | list[int], graph: Graph, scaling: Scale) -> nn.Module:
    """Hand one row to Ultralytics as a tiny graph, so that its rules for widths and repeats stay its own."""
    declared = widths if isinstance(widths, list) else [widths]
    rows: list[Any] = [[-1, 1, "Index", [width, 0]] for width in declared]
    module = find(name)
    if module and is_head(module) and graph.class_branch == "depthwise":
        rows.append([0, 1, "C3k2", [64]])  # seeing one is what makes Ultralytics choose this head
    rows.append([list(range(len(declared))) if isinstance(widths, list) else 0, repeats, name, thawed(args)])
    settings = {key: value for key, value in graph.settings.items() if key != "activation"}
    letter = graph.scale or "-"
    tiny = {**thawed(settings), "scale": letter, "scales": {letter: scaling}, "backbone": rows, "head": []}
    layer: nn.Module = seams.parse_model(tiny, declared[0], verbose=False)[0][-1]
    return layer


def _is_block(value: Any) -> TypeGuard[type[nn.Module]]:
    return isinstance(value, type) and issubclass(value, nn.Module)
