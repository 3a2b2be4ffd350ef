"""One row in its written form, [from, repeats, block, arguments, options], read and written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeGuard

from yolograft.errors import GraphError, RowError, did_you_mean
from yolograft.graph.text import scalar
from yolograft.graph.value import IMAGE, Row, place

MAX_REPEATS = 100
_OPTIONS = ("gate", "adapt", "unit")


def is_count(value: Any) -> TypeGuard[int]:
    return type(value) is int and value > 0


def parse_row(entry: Any, index: int, name: str) -> Row:
    line = getattr(entry, "line", None)
    try:
        if not isinstance(entry, list | tuple) or len(entry) not in (4, 5):
            raise GraphError("a row is [from, repeats, block, arguments], like [-1, 1, Conv, [64, 3, 2]].")
        source, repeats, *layer = entry
        if not is_count(repeats) or repeats > MAX_REPEATS:
            raise GraphError(f"repeats must be a whole number from 1 to {MAX_REPEATS}, and not {repeats!r}.")
        if isinstance(source, list | tuple) and source:
            source = tuple(_absolute(each, index) for each in source)
        else:
            source = _absolute(source, index)
        return replace(_layer(*layer), source=source, repeats=repeats, line=line)
    except GraphError as error:
        raise RowError(f"{place(name, line)}, row {index}: {error}", index) from None


def written_layer(row: Row) -> list[Any]:
    """Return the block, arguments and options of `row`, without its place in the graph."""
    options = {"gate": row.gate, "adapt": thawed(row.adapt), "unit": row.unit and written_layer(row.unit)}
    chosen = {key: value for key, value in options.items() if value}
    return [row.block, thawed(row.args), *([chosen] if chosen else [])]


def frozen(value: Any) -> Any:
    """Return an argument with tuples for its lists. Checkpoints keep None and 1e-3 as text, so text is read again."""
    if isinstance(value, Mapping):
        return {str(key): frozen(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(frozen, value))
    if isinstance(value, str):
        meant = scalar(value)
        return meant if value in ("None", "True", "False") or type(meant) in (int, float) else value
    if value is None or isinstance(value, bool | int | float):
        return value
    raise GraphError(f"an argument must be a number, flag, text or list, so that it can be saved, and not {value!r}.")


def thawed(value: Any) -> Any:
    """Return a value as plain lists and dicts that share nothing with it."""
    if isinstance(value, Mapping):
        return {key: thawed(each) for key, each in value.items()}
    return [thawed(each) for each in value] if isinstance(value, list | tuple) else value


def _absolute(source: Any, index: int) -> int:
    if type(source) is not int:
        raise GraphError(f"'from' must be a row number or a list of them, and not {source!r}.")
    absolute = source + index if source < 0 else source
    if not (0 <= absolute < index or (index, absolute) == (0, IMAGE)):
        choices = f"rows 0 to {index - 1}" if index else "the image, as -1"
        raise GraphError(f"it reads row {source}, but can only read what comes before it: {choices}.")
    return absolute


def _layer(block: Any, args: Any = (), options: Any = None) -> Row:
    if not isinstance(block, str):
        raise GraphError(f"the block must be a name, like Conv, and not {block!r}.")
    if not isinstance(args, list | tuple | Mapping):
        raise GraphError("arguments are a list, like [64, 3], or a mapping, like {out_channels: 64}.")
    options = {} if options is None else options
    if not isinstance(options, Mapping):
        raise GraphError(f"the fifth entry holds options, like {{gate: True}}, and not {options!r}.")
    for key in options.keys() - set(_OPTIONS):
        raise GraphError(f"the options are {', '.join(_OPTIONS)}, and not '{key}'.{did_you_mean(str(key), _OPTIONS)}")
    gate, adapt, unit = options.get("gate", False), frozen(options.get("adapt", False)), options.get("unit")
    if not isinstance(gate, bool):
        raise GraphError(f"gate must be True or False, and not {gate!r}.")
    if not (isinstance(adapt, bool) or (isinstance(adapt, tuple) and len(adapt) <= 3 and all(map(is_count, adapt)))):
        raise GraphError(f"adapt must be True or [out_channels, kernel_size, stride], and not {adapt!r}.")
    unit = [unit] if isinstance(unit, str) else unit
    if unit is not None and not (isinstance(unit, list | tuple) and 1 <= len(unit) <= 3):
        raise GraphError(f"unit must be a block's name or [block, arguments], and not {unit!r}.")
    return Row(IMAGE, 1, block, frozen(args) or (), gate, adapt, _layer(*unit) if unit else None)
