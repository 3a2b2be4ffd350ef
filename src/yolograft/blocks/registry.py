"""The blocks that a graph can name, and how each one takes its widths, repeats and scale."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar, overload

from torch import nn

from yolograft.blocks import sources
from yolograft.errors import BlockError

Module = TypeVar("Module", bound=type[nn.Module])

_INPUT_NAMES = ("in_channels", "channels", "channel", "c1", "dim", "inc", "inp", "in_planes", "inplanes", "c_in")
_OUTPUT_NAMES = ("out_channels", "c2", "ouc", "oup", "out_planes", "c_out", "out_channel")
_REPEAT_NAMES = ("repeats", "n")
SCALE_PARAMETER = "model_scale"


@dataclass(frozen=True)
class BlockSpec:
    """A registered block. The three `*_parameter` fields name parameters of its constructor."""

    name: str
    module: type[nn.Module]
    input_parameter: str | None  # gets the input's width, or a list of widths
    output_parameter: str | None  # written in the row, and scaled with the model
    repeat_parameter: str | None  # gets the row's repeats; without it, copies are chained
    inputs: int = 1
    aliases: tuple[str, ...] = ()
    paper: str = ""
    more_inputs: bool = False  # whether `inputs` is only the least
    reserved: bool = False
    keeps_width: bool = False  # whether a width in the row's list only restates the input's
    longer_list: tuple[str, ...] = ()  # what follows that width in a list too long for the constructor's order
    kind = "block"  # a loss is registered here too, under the setting that names it

    @property
    def is_bundled(self) -> bool:
        return self.module.__module__.startswith("yolograft.")

    @property
    def gives_way(self) -> bool:
        """Whether a user's own block of the same name takes its place. People have pasted their own SE for years."""
        return self.is_bundled and not self.reserved

    @property
    def row_parameters(self) -> list[inspect.Parameter]:
        """The parameters that a row gives values for, in order."""
        supplied = (self.input_parameter, self.repeat_parameter, SCALE_PARAMETER)
        return [each for each in constructor_parameters(self.module) if each.name not in supplied]


_BLOCKS: dict[str, BlockSpec] = {}
_signature = cache(inspect.signature)  # it is asked for several times for each row that is built


def constructor_parameters(module: type) -> list[inspect.Parameter]:
    parameters = list(_signature(module.__init__).parameters.values())[1:]  # type: ignore[misc]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    passes_all_on = parameters and not named and issubclass(module.__mro__[1], nn.Module)
    return constructor_parameters(module.__mro__[1]) if passes_all_on else named


@overload
def block(module: Module, /) -> Module: ...


@overload
def block(
    *,
    name: str = ...,
    aliases: Iterable[str] = ...,
    paper: str = ...,
    inputs: int = ...,
    more_inputs: bool = ...,
    reserved: bool = ...,
    keeps_width: bool = ...,
    longer_list: Iterable[str] = ...,
    in_channels: str | None = ...,
    out_channels: str | None = ...,
    repeats: str | None = ...,
) -> Callable[[Module], Module]: ...


def block(
    module: Module | None = None,
    /,
    *,
    name: str = "",
    aliases: Iterable[str] = (),
    paper: str = "",
    inputs: int = 1,
    more_inputs: bool = False,
    reserved: bool = False,
    keeps_width: bool = False,
    longer_list: Iterable[str] = (),
    in_channels: str | None = "",
    out_channels: str | None = "",
    repeats: str | None = "",
) -> Module | Callable[[Module], Module]:
    """Let graphs and grafts name an `nn.Module`.

    `in_channels`, `out_channels` and `repeats` name the constructor's parameters for these, or are None where it has
    none. Left out, they are recognised by their usual names. `inputs` is how many rows the block reads or, with
    `more_inputs`, the least. A bundled block that is not `reserved` gives its name up to a user's. With
    `keeps_width`, the constructor starts with its width or widths, which a row's list may restate or leave out.
    `longer_list` then names the values of a list that is too long for the constructor's own order.

    Example:
        @yolograft.block
        class Blur(nn.Module):
            def __init__(self, channels, kernel_size=3): ...
    """

    def register(module: Module) -> Module:
        if not (isinstance(module, type) and issubclass(module, nn.Module)):
            raise BlockError(f"@block goes on a subclass of torch.nn.Module, and {module!r} is not one.")
        parameters = constructor_parameters(module)
        names = [each.name for each in parameters]
        for given in (in_channels, out_channels, repeats):
            if given and given not in names:
                raise BlockError(f"{module.__name__} has no parameter '{given}'. It has: {', '.join(names)}.")
        required_first = [each.name for each in parameters[:1] if each.default is each.empty]
        spec = BlockSpec(
            name or module.__name__,
            module,
            _choose(in_channels, names[:1], [*(_INPUT_NAMES if inputs == 1 else _INPUT_NAMES[:2]), *required_first]),
            _choose(out_channels, names, _OUTPUT_NAMES),
            _choose(repeats, names[:3], _REPEAT_NAMES),
            inputs,
            tuple(aliases),
            paper,
            more_inputs,
            reserved,
            keeps_width,
            tuple(longer_list),
        )
        add(spec)
        if not spec.is_bundled:
            sources.remember(module)
        return module

    return register if module is None else register(module)


def add(spec: BlockSpec) -> BlockSpec:
    """Register `spec`. Defining the same class again, as a notebook does, replaces it."""
    spellings, origin = [spelling.lower() for spelling in (spec.name, *spec.aliases)], _origin(spec)
    if spec.gives_way:  # our heads are registered once Ultralytics is imported, which can be after a user's blocks
        spellings = [each for each in spellings if not (taken := find(each, spec.kind)) or taken.is_bundled]
        left = [each for each in (spec.name, *spec.aliases) if each.lower() in spellings]
        spec = replace(spec, name=left[0], aliases=tuple(left[1:])) if left else spec
    rivals = {taken for spelling in spellings if (taken := find(spelling, spec.kind)) and _origin(taken) != origin}
    for taken in rivals:
        if spec.is_bundled or not taken.gives_way:
            raise BlockError(
                f"The name {spec.name} is taken by {_origin(taken)}. Use @{spec.kind}(name=...) for another."
            )
    for taken in rivals:  # each goes on under the spellings that are left to it
        if left := [each for each in (taken.name, *taken.aliases) if each.lower() not in spellings]:
            _BLOCKS.update(dict.fromkeys(map(str.lower, left), replace(taken, name=left[0], aliases=tuple(left[1:]))))
    _BLOCKS.update({_key(spelling, spec.kind): spec for spelling in spellings})
    return spec


def find(name: str, kind: str = "block") -> BlockSpec | None:
    """Return the block with this name or alias, in any letter case."""
    return _BLOCKS.get(_key(name, kind))


def registered(kind: str | None = "block") -> list[BlockSpec]:
    """None asks for blocks and losses alike."""
    return [spec for spec in dict.fromkeys(_BLOCKS.values()) if kind in (None, spec.kind)]


def _key(name: str, kind: str) -> str:
    return name.lower() if kind == "block" else f"{kind}: {name.lower()}"


def _origin(spec: BlockSpec) -> str:
    return f"{spec.module.__module__}.{spec.module.__qualname__}"


def _choose(given: str | None, names: list[str], usual: Iterable[str]) -> str | None:
    return next((name for name in names if name in usual), None) if given == "" else given
