"""What a class of a script or notebook depends on, written so that equal code reads the same in every process."""

from __future__ import annotations

import dis
import hashlib
import sys
from collections.abc import Iterator
from functools import cached_property, reduce
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import cloudpickle
import torch

# Python fills these in, some only once they are asked for.
_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__annotations__", "__firstlineno__", "_abc_impl"}
_CODE_PARTS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_flags", "co_exceptiontable"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
)


class Fingerprint:
    """`digest` covers `value` and all that it reaches, up to imported code. `modules` holds that code."""

    def __init__(self, value: object) -> None:
        self.modules: set[ModuleType] = set()
        self._seen: dict[int, tuple[int, object]] = {}  # the value is kept, or its id could be used again
        self.digest = hashlib.sha256(self._text(value).encode()).digest()

    def _text(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if type(value) not in (tuple, frozenset):  # whether two equal constants are one object is chance
            if id(value) in self._seen:
                return f"#{self._seen[id(value)][0]}"
            self._seen[id(value)] = len(self._seen), value
        return f"{type(value).__name__}({', '.join(map(self._text, self._parts(value)))})"

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (tuple, list):
            return list(value)
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, ModuleType):
            self.modules.add(value)
            return [value.__name__]
        if isinstance(value, type):
            return _class_parts(value)
        if isinstance(value, FunctionType):
            return _function_parts(value)
        return _object_parts(value)


def home_of(kind: type) -> ModuleType | None:
    """Return the module that another process would import `kind` from, if there is one."""
    module = _imported(kind.__module__)
    found = reduce(lambda owner, name: getattr(owner, name, None), kind.__qualname__.split("."), module)
    return module if found is kind else None


def _imported(name: str) -> ModuleType | None:
    module = sys.modules.get(name)
    return module if name != "__main__" and getattr(module, "__spec__", None) else None


def _class_parts(kind: type) -> list[Any]:
    if home := home_of(kind):
        return [home, kind.__qualname__]
    own = {name: value for name, value in vars(kind).items() if name not in _BOOKKEEPING}
    return [kind.__qualname__, type(kind), kind.__bases__, own]


def _function_parts(function: FunctionType) -> list[Any]:
    scope = function.__globals__
    outside = _imported(scope.get("__name__", "")) or list(_named_by(function.__code__, scope))
    enclosed = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]  # if it is bound
    return [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), enclosed, outside]


def _named_by(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """Yield the globals that `code` reads, and the modules that it imports."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
            yield scope[step.argval]
        elif step.opname == "IMPORT_NAME":
            yield sys.modules.get(step.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _named_by(constant, scope)


def _object_parts(value: Any) -> list[Any]:
    if isinstance(value, CodeType):  # without its file and lines
        return [getattr(value, part, None) for part in _CODE_PARTS]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, torch.Tensor):  # its pickle holds an address
        return [str(value.dtype), value.requires_grad, tuple(value.shape), str(value.tolist())]
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:
        return [cloudpickle.dumps(value)]
    if isinstance(reduced, str):  # only a name, as for a built-in or cached function
        return [reduced, _imported(getattr(value, "__module__", "")), getattr(value, "__wrapped__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
