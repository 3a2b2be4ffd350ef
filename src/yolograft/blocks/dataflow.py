"""What reads what inside another library's module, found by running it once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def unused_parameters(module: nn.Module, outputs: Sequence[Tensor]) -> list[tuple[nn.Module, str]]:
    """Return the owner and name of each parameter that no gradient of `outputs` would reach."""
    seen: set[Any] = {None}
    waiting: list[Any] = [each.grad_fn for each in outputs]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    used = {node.variable for node in seen if hasattr(node, "variable")}
    owned = ((part, *each) for part in module.modules() for each in part.named_parameters(recurse=False))
    return [(part, name) for part, name, parameter in owned if parameter not in used]


@torch.no_grad()
def normalised_convs(
    module: nn.Module, x: Tensor, conv_kinds: Sequence[type], norm_kinds: Sequence[type]
) -> list[tuple[nn.Conv2d, str]]:
    """Return each convolution that only one BatchNorm reads, with that one's name. Both run once, and have no hooks."""
    calls: dict[Any, list[tuple[Tensor, Tensor]]] = {}

    def note(part: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls.setdefault(part, []).append((inputs[0], output))

    names = {part: name for name, part in module.named_modules()}
    with ExitStack() as hooks, _Reads() as reads:
        for part in names:
            if type(part) in (*conv_kinds, *norm_kinds) and not (part._forward_hooks or part._forward_pre_hooks):
                hooks.enter_context(part.register_forward_hook(note))
        outputs = module(x)
    reads.counts.update(_tensors(outputs))
    once = {part: made[0] for part, made in calls.items() if len(made) == 1}
    makers = {
        output: conv
        for conv, (_, output) in once.items()
        if type(conv) in conv_kinds and reads.counts[output] == reads.counts[conv.weight] == 1
    }
    return [
        (makers[read], names[norm])
        for norm, (read, _) in once.items()
        if type(norm) in norm_kinds and norm.track_running_stats and read in makers
    ]


class _Reads(TorchFunctionMode):
    """Counts the operations that read each tensor's values. Asking for its shape is not one."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[Tensor] = Counter()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if result is None or any(True for _ in _tensors(result)):  # x[...] = y returns nothing
            self.counts.update(_tensors([args, list((kwargs or {}).values())]))
        return result


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors(each)
