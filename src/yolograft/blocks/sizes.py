"""The rules for widths and kernel sizes that several blocks share."""


def require_same_width(in_channels: int, out_channels: int) -> None:
    if out_channels != in_channels:
        raise ValueError(
            f"it keeps its input's {in_channels} channels, and cannot give {out_channels}. Leave out_channels out."
        )


def reduced(channels: int, reduction: int, least: int = 1) -> int:
    """Return the width of a bottleneck."""
    if reduction < 1:
        raise ValueError(f"reduction must be at least 1, and not {reduction}.")
    return max(channels // reduction, least)


def require_odd(kernel_size: int) -> None:
    if kernel_size < 1 or kernel_size % 2 == 0:
        raise ValueError(f"kernel_size must be odd and above 0, and not {kernel_size}.")
