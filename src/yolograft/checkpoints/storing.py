"""The copy of a network that goes into a file, without what a checkpoint cannot hold."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterator, Mapping
from copy import copy, deepcopy
from types import MethodType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize, prune
from ultralytics.nn import tasks
from ultralytics.utils.torch_utils import strip_qat

import yolograft
from yolograft.checkpoints import pickles, records
from yolograft.network import networks
from yolograft.network.networks import Network

_OF_EVERY_MODULE = vars(nn.Module())


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, tasks.BaseModel) and networks.is_ours(value):
            return yolograft.restore_model, (records.to_record(value),)
        return NotImplemented


def pickled(contents: Any) -> bytes:
    """Written straight to a full disk, torch would raise an error that does not say so."""
    buffer = io.BytesIO()
    torch.save(contents, buffer, SimpleNamespace(__name__="pickle", Pickler=_Pickler))
    return buffer.getvalue()


def exact_copy(network: Network) -> Network:
    """Return a copy on the CPU. It shares the attributes that may be impossible to copy."""
    memo = {id(vars(part)[name]): vars(part)[name] for part, name in odd_attributes(network)}
    return deepcopy(network, memo).cpu().to(memory_format=torch.contiguous_format)


def stored_copy(network: Network) -> Network:
    """Return a copy of a stock class, with masks and parametrizations applied, and without hooks or a loss."""
    stored = exact_copy(network)
    strip_qat(stored)
    stored.criterion = None
    for part in list(stored.modules()):
        _make_weights_plain(part)
        vars(part).update({name: copy(empty) for name, empty in _OF_EVERY_MODULE.items() if "hook" in name})
        if isinstance(part, tasks.BaseModel):
            for name, child in list(part.named_children()):
                if name != "model" and not list(child.parameters()):  # a loss, usually
                    delattr(part, name)
            if not networks.is_ours(part):
                part.__class__ = next(kind for kind in type(part).__mro__ if kind.__module__ == tasks.__name__)
    for part, name in list(odd_attributes(stored)):
        del vars(part)[name]
    return stored


def odd_attributes(network: Network) -> Iterator[tuple[nn.Module, str]]:
    parts = list(networks.student_of(network).modules())
    sealed = {inner for part in parts if getattr(part, "is_sealed", False) for inner in part.modules()}
    for part in (part for part in parts if part not in sealed):
        for name, value in vars(part).items():
            if name not in _OF_EVERY_MODULE and value is not None and (name == "criterion" or not _opens(value)):
                yield part, name


def _opens(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.is_leaf
    if type(value) in (dict, list, tuple):
        return all(map(_opens, value.items() if isinstance(value, Mapping) else value))
    if value is None or type(value) in (bool, int, float, str, MethodType):
        return True
    try:
        pickles.revive(pickles.read(pickled(value))[0])
    except Exception:  # pickling raises any kind
        return False
    return True


def _make_weights_plain(part: nn.Module) -> None:
    for name in [name.removesuffix("_orig") for name, _ in part.named_parameters(recurse=False) if "_orig" in name]:
        if hasattr(part, f"{name}_mask"):
            prune.remove(part, name)
    if parametrize.is_parametrized(part):
        shared = type(part)  # with the original, and torch takes the parametrized weights off the class
        part.__class__ = type(shared.__name__, shared.__bases__, dict(vars(shared)))
        for name in list(dict(part.get_submodule("parametrizations").named_children())):
            parametrize.remove_parametrizations(part, name)
