"""Making the module for one row: its block, and whatever its options put around or inside it."""

from __future__ import annotations

import re
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import C2fAttn, Conv, Detect, ImagePoolingAttn

from yolograft.blocks.activation import GraphActivation, make_activation
from yolograft.blocks.norms import allow_one_image, pin_batch_norms
from yolograft.blocks.registry import SCALE_PARAMETER, BlockSpec, constructor_parameters
from yolograft.blocks.wrappers import Adapted, Enclosed, Gated
from yolograft.errors import GraphError
from yolograft.graph.rows import thawed
from yolograft.graph.value import Graph, Row, Scale
from yolograft.network import arguments, catalogue, class_width, own_heads, stock_blocks

_TEXT_WIDTH = 512  # of the prompts that YOLO-World's blocks attend to
_MAX_SCALED_REPEATS = 1000
_SET_BY_ULTRALYTICS = {"f", "i", "type", "np"}


def make_row(row: Row, x: Any, graph: Graph) -> nn.Module:
    """Return `make_layer`'s module, with the graph's activation and BatchNorm settings."""
    before = Conv.default_act  # Ultralytics keeps the graph's activation on its Conv class
    if "activation" in graph.settings:
        Conv.default_act = make_activation(graph.settings["activation"])
    try:
        layer = make_layer(row, x, graph)
    finally:
        Conv.default_act = before
    if "batch_norm" in graph.settings:
        pin_batch_norms(layer, **graph.settings["batch_norm"])
    if isinstance(x, Tensor) and x.shape[2:] == (1, 1):
        allow_one_image(layer)
    return layer


def enclosed(layer: nn.Module) -> nn.Module:
    """Return `layer`, inside another module if it uses a name that Ultralytics sets on every row."""
    own = {name for name in dir(layer) if not hasattr(nn.Module, name)} | vars(layer).keys()
    return Enclosed(layer) if own & _SET_BY_ULTRALYTICS or type(layer).type is not nn.Module.type else layer


def make_layer(row: Row, x: Any, graph: Graph, out_channels: int | None = None) -> nn.Module:
    """Return the module for `row`, given a sample `x` of its input.

    `out_channels` is the real width for a block whose row gives none. It defaults to the input's.
    """
    if row.adapt:
        adapters = _adapters(row, x, graph)
        adapted = [probe(adapter, each) for adapter, each in zip(adapters, _listed(x), strict=True)]
        inner = make_layer(replace(row, adapt=False), adapted if isinstance(x, list) else adapted[0], graph)
        return Adapted(adapters, inner)
    layer = _block(row, x, graph, out_channels)
    if row.unit:
        _replace_units(layer, row.unit, x, graph)
    if not row.gate:
        return layer
    sample = torch.randn(x.shape, generator=torch.Generator().manual_seed(0)) if isinstance(x, Tensor) else None
    if sample is None or getattr(probe(layer, given := sample.clone()), "shape", None) != sample.shape:
        raise GraphError("only a block that keeps the shape of its one input can have a gate.")
    return Gated(_pin_in_place_flags(layer), sample.shape[1], overwrites_input=not given.equal(sample))


def _pin_in_place_flags(layer: nn.Module) -> nn.Module:
    """Ultralytics turns on every `inplace` flag in a checkpoint, so note what each was."""
    for part in layer.modules():
        if "inplace" in vars(part) and part is not Conv.default_act:
            vars(part)["built_inplace"] = part.inplace
    return layer


@torch.no_grad()
def probe(layer: nn.Module, x: Any) -> Any:
    """Run `layer` without touching its statistics."""
    if isinstance(layer, ImagePoolingAttn):  # it updates the prompts, and the feature maps pass by
        return x[-1]
    prompts = [torch.zeros(len(x), 1, _TEXT_WIDTH)] if isinstance(layer, C2fAttn) else []
    training = layer.training
    try:
        return layer.eval()(list(x) if isinstance(x, list) else x, *prompts)
    finally:
        layer.train(training)


def _listed(x: Any) -> list[Any]:
    return x if isinstance(x, list) else [x]


def _width(x: Any) -> int:
    return x.shape[1] if isinstance(x, Tensor) else 0  # a few stock rows return several maps


def _block(row: Row, x: Any, graph: Graph, out_channels: int | None) -> nn.Module:
    entry = catalogue.lookup(row.block, graph.attention)
    bound = arguments.bind(entry, row.args, _width(_listed(x)[0]), graph.scaling)
    widths = [_width(each) for each in x] if isinstance(row.source, tuple) else _width(x)
    scaling = graph.scaling
    if (repeats := scaling.repeats(row.repeats)) > _MAX_SCALED_REPEATS:
        raise GraphError(
            f"a depth of {scaling.depth:g} repeats it {repeats:,} times, and the limit is {_MAX_SCALED_REPEATS:,}."
        )
    if entry.scales_width and bound.get("out_channels") is None:
        bound["out_channels"] = out_channels or _width(_listed(x)[0])
        scaling = Scale(scaling.depth)
    elif entry.scales_width and entry.spec:
        bound["out_channels"] = scaling.channels(_resolved(bound["out_channels"], graph))
    if isinstance(bound.get("activation"), str):
        bound["activation"] = make_activation(bound["activation"])
    if entry.spec is None:
        args = [*arguments.in_order(entry, bound)]
        layer = stock_blocks.build(entry.name, args, row.repeats, widths, graph, scaling)
        if isinstance(layer, Detect):

            def led_by(width: int, classes: int) -> Any:
                inputs = [width, *map(_width, x)]
                return stock_blocks.build(entry.name, [classes, *args[1:]], row.repeats, inputs, graph, scaling)

            class_width.resize(layer, graph.settings, led_by)
        return _pin_in_place_flags(layer) if entry.name.startswith("nn.") else layer
    keywords = {entry.parameters[name].name: _resolved(value, graph) for name, value in bound.items()}
    if entry.is_own_head:
        return _registered_head(entry.spec, keywords, row.repeats, x, graph)
    return _registered_block(entry.spec, keywords, repeats, x, graph)


def _registered_head(spec: BlockSpec, keywords: dict[str, Any], repeats: int, x: Any, graph: Graph) -> nn.Module:
    if not isinstance(x, list) or repeats != 1:
        raise GraphError(f"a head lists its levels and is not repeated, like [[15, 18, 21], 1, {spec.name}, [nc]].")
    widths = [_width(each) for each in x]

    def led_by(width: int, classes: int) -> Any:
        return own_heads.construct(spec, keywords, [width, *widths], graph.with_settings(nc=classes))

    head = own_heads.construct(spec, keywords, widths, graph)
    vars(head)["input_widths"] = widths
    class_width.resize(head, graph.settings, led_by)
    return _settled(head, spec)


def _registered_block(spec: BlockSpec, keywords: dict[str, Any], repeats: int, x: Any, graph: Graph) -> nn.Module:
    if spec.inputs == 1 and not isinstance(x, Tensor):
        raise GraphError(
            "it reads one feature map, so its 'from' must be one row number, without brackets. "
            "A block of your own that reads several says so with @block(inputs=2)."
        )
    count = len(_listed(x))
    if spec.inputs > 1 and count != spec.inputs and not (spec.more_inputs and count > spec.inputs):
        raise GraphError(f"it reads {spec.inputs} rows{' or more' * spec.more_inputs}, and its 'from' lists {count}.")
    supplied = {
        spec.input_parameter: [_width(each) for each in x] if spec.inputs > 1 else _width(x),
        spec.repeat_parameter: repeats,
        SCALE_PARAMETER: graph.scale,
    }
    names = [each.name for each in constructor_parameters(spec.module)]
    layer = spec.module(**deepcopy(keywords), **{name: supplied[name] for name in names if name in supplied})
    _settled(layer, spec)
    if spec.repeat_parameter or repeats == 1:
        return layer
    copies = [layer]
    for _ in range(repeats - 1):
        x = probe(copies[-1], x)
        copies.append(_registered_block(spec, keywords, 1, x, graph))
    return nn.Sequential(*copies)


def _settled(layer: nn.Module, spec: BlockSpec) -> nn.Module:
    """Return a registered block with the graph's activation, and guarded against what Ultralytics does to it."""
    for parent in list(layer.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, GraphActivation):
                setattr(parent, name, Conv.default_act)
            elif name == "type":  # torch's method of that name would hide it
                vars(parent)[name] = child
    if not spec.is_bundled:
        allow_one_image(_pin_in_place_flags(layer))
    return layer


def _resolved(value: Any, graph: Graph) -> Any:
    return thawed(graph.settings.get(value, value)) if value in arguments.GRAPH_VARIABLES else value


def _adapters(row: Row, x: Any, graph: Graph) -> list[nn.Module]:
    if isinstance(row.adapt, tuple) == isinstance(x, list):
        raise GraphError("adapt is [out_channels, kernel_size, stride] for one input, and True for several.")
    if isinstance(row.adapt, tuple):
        return [make_layer(Row(0, 1, "Conv", row.adapt), x, graph)]
    width = _width(x[0])
    return [nn.Identity() if _width(each) == width else Conv(_width(each), width) for each in x]


def _replace_units(container: nn.Module, unit: Row, x: Any, graph: Graph) -> None:
    names = _unit_names(container)
    if not names:
        raise GraphError("it has no units to replace. Containers such as C2f, C3k2 and DSC3k2 have.")
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def remember(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        seen[module] = inputs[0], output

    for name in names:
        container.get_submodule(name).register_forward_hook(remember)  # it goes with the unit
    probe(container, x)
    for name in names:
        sample, wanted = seen[container.get_submodule(name)]
        new = make_layer(unit, sample, graph, out_channels=_width(wanted))
        if probe(new, sample).shape != wanted.shape:
            raise GraphError(f"its units keep {_width(wanted)} channels and their stride, and this {unit.block} won't.")
        parent, _, child = name.rpartition(".")
        setattr(container.get_submodule(parent), child, new)


def _unit_names(container: nn.Module) -> list[str]:
    """Return the bottlenecks wherever they lie or, in a container that has none, the members of its list `m`."""
    parts = [(name, part) for name, part in container.named_modules() if re.search(r"(^|\.)m\.\d", name)]
    bottlenecks = [name for name, part in parts if type(part).__name__.endswith("Bottleneck")]
    return bottlenecks or [name for name, _ in parts if re.fullmatch(r"m\.\d+", name)]
