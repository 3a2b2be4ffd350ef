"""Constructing a registered subclass of Detect, whichever release of Ultralytics its constructor was written for."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from inspect import Parameter, signature
from typing import Any

from torch import nn

from yolograft.blocks.registry import SCALE_PARAMETER, BlockSpec, constructor_parameters
from yolograft.errors import GraphError
from yolograft.graph.rows import is_count, thawed
from yolograft.graph.value import Graph
from yolograft.network.head_kinds import stock_kind

_INPUT_NAMES = ("ch", "in_channels", "channels")
_BRANCH_SETTINGS = {"reg_max": 16, "end2end": False}
_FROM_THE_DATA = ("nc", "kpt_shape")


def row_parameters(spec: BlockSpec) -> dict[str, Parameter]:
    supplied = (_input_parameter(spec), SCALE_PARAMETER, *_BRANCH_SETTINGS)
    return {name: each for name, each in _parameters(spec.module).items() if name not in supplied}


def construct(spec: BlockSpec, keywords: Mapping[str, Any], widths: list[int], graph: Graph) -> nn.Module:
    """Return the head, given what its row says and the widths of its inputs."""
    parameters, inputs = _parameters(spec.module), _input_parameter(spec)
    if stock_kind(spec.module) is None:
        raise GraphError("a head of your own cannot take prompts. Derive it from Detect, Segment, Pose or OBB.")
    if inputs is None:
        raise GraphError("its constructor needs a parameter named ch, for the widths of its inputs.")
    branch = {name: graph.settings.get(name, default) for name, default in _BRANCH_SETTINGS.items()}
    facts = {name: thawed(graph.settings[name]) for name in _FROM_THE_DATA if name in graph.settings}
    supplied = {**branch, **facts, SCALE_PARAMETER: graph.scale, inputs: list(widths)}
    given = {**deepcopy(keywords), **{name: value for name, value in supplied.items() if name in parameters}}
    for name in parameters.keys() & {spec.output_parameter, "npr"}:  # Ultralytics scales the prototypes' width
        if is_count(written := given.get(name, parameters[name].default)):
            given[name] = graph.scaling.channels(written)
    head = _on_the_graphs_base(spec.module, given, branch, legacy=graph.class_branch == "full")
    if getattr(head, "cv2", None) is None:  # without it, Ultralytics takes the head for a folded one, or fails
        head.cv2 = nn.ModuleList()
    return head


def _on_the_graphs_base(module: type, keywords: dict[str, Any], branch: dict[str, Any], legacy: bool) -> Any:
    """Construct `module`. Its call of the stock constructor may be in the older form, (nc, ch), without `branch`."""
    stock, filled = stock_kind(module), dict[str, Any]()
    names = [each.name for each in constructor_parameters(stock)]

    def init(self: nn.Module, *args: Any, **kwargs: Any) -> None:
        if args and "ch" not in kwargs and isinstance(args[-1], list | tuple):
            args, kwargs["ch"] = args[:-1], args[-1]
        kwargs.update(zip(names, args, strict=False))
        filled.update({name: value for name, value in branch.items() if name in names and name not in kwargs})
        stock.__init__(self, **kwargs, **filled)

    # Ultralytics keeps `legacy` on the class, where it stays as the last graph left it.
    base = type(stock.__name__, (stock,), {"__init__": init, "legacy": legacy})
    head = type(module.__name__, (module, base), {})(**keywords)
    head.__class__ = module
    if filled.get("end2end"):  # Ultralytics copied the branches before the subclass changed them
        for name, part in list(head.named_children()):
            if hasattr(head, f"one2one_{name}"):
                setattr(head, f"one2one_{name}", deepcopy(part))
    return head


def _input_parameter(spec: BlockSpec) -> str | None:
    names = _parameters(spec.module)
    return next((name for name in (*_INPUT_NAMES, spec.input_parameter) if name in names and name != "nc"), None)


def _parameters(module: type) -> dict[str, Parameter]:
    """Return the constructor's parameters, and those that its **kwargs pass on to a base class."""
    found: dict[str, Parameter] = {}
    for owner in (base for base in module.__mro__ if "__init__" in vars(base) and base not in nn.Module.__mro__):
        own = list(signature(vars(owner)["__init__"]).parameters.values())[1:]
        for each in own:
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                found.setdefault(each.name, each)
        if not any(each.kind == each.VAR_KEYWORD for each in own):
            break
    return found
