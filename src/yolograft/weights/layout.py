"""When the channels-last memory layout, which is the faster one for convolutions, is safe to train in."""

from torch import nn


def suits_channels_last(module: nn.Module) -> bool:
    """On the CPU, torch 2.14 corrupts the heap in the backward pass of a narrow, strided 1×1 in this layout."""
    convs = (part for part in module.modules() if isinstance(part, nn.Conv2d))
    return not any(conv.kernel_size == (1, 1) and conv.stride != (1, 1) for conv in convs)
