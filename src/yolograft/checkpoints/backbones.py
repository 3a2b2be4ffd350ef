"""The weights of a backbone alone, as an image classifier was trained: timm's, and those of HorNet's authors."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from yolograft.blocks import timm_backbone
from yolograft.blocks.timm_backbone import Timm
from yolograft.checkpoints import hornet_weights, opening
from yolograft.errors import CheckpointError, MissingFileError
from yolograft.network import folding, networks
from yolograft.network.networks import Network

_WITHOUT_DOWNLOAD = "Use pretrained=False to start untrained, or pretrained=FILE for weights that you have."


def published(name: str, channels: int) -> dict[str, Tensor]:
    """Return timm's pretrained weights for images with that many channels. timm downloads them once, and keeps them."""
    settings = timm_backbone.settings_of(name)
    if settings is not None and not settings.has_weights:
        raise CheckpointError(f"timm has no pretrained weights for {name}. {_WITHOUT_DOWNLOAD}")
    try:
        with networks.seeded(0):  # it draws weights first, which must not move the caller's random numbers
            return dict(timm_backbone.create(name, channels, pretrained=True).state_dict())
    except Exception as error:  # the hub's client and its HTTP library raise any kind
        raise MissingFileError(
            f"The pretrained weights of {name} could not be downloaded ({type(error).__name__}). Check that this "
            f"machine reaches huggingface.co. {_WITHOUT_DOWNLOAD}"
        ) from error


def from_file(path: str | Path) -> dict[str, Tensor]:
    """Return the state dict in a .safetensors, .pth or .bin file. No code from the file is run."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise MissingFileError(f"{file} does not exist, or is not a file.")
    try:
        weights = opening.as_weights(opening.from_bytes(file.read_bytes(), file.name))
    except CheckpointError as error:
        raise CheckpointError(f"{file} cannot be opened: {error}") from None
    if not isinstance(weights, opening.LooseTensors):
        raise CheckpointError(f"{file} holds a whole model, and not the state dict of a backbone. Use .load() for it.")
    return _bare(weights.tensors)


def are_for_backbone(network: Network, tensors: Mapping[str, Tensor]) -> bool:
    """Whether `load` is the way to take `tensors`. The keys of a whole network start with a row's number."""
    tensors = _bare(tensors)
    has_rows = any(key.partition(".")[0].isdigit() for key in tensors)
    return hornet_weights.are_the_authors(tensors) or (not has_rows and bool(_timm_blocks(network)))


def load(network: Network, tensors: Mapping[str, Tensor]) -> list[int]:
    """Put a classifier's `tensors` into the backbone, and return the rows that took them. A refusal changes nothing."""
    if folding.is_folded(network):
        raise CheckpointError("This model is folded. Load the weights first, and fold it afterwards.")
    tensors = _bare(tensors)
    placed: list[tuple[int, nn.Module, dict[str, Tensor]]]
    if hornet_weights.are_the_authors(tensors):
        placed = hornet_weights.placements(network, tensors)
    else:
        placed = [(row, part.features, _timm_state(part, tensors)) for row, part in _timm_blocks(network)]
    if not placed:
        raise CheckpointError(
            f"These weights are not in the layout of HorNet's authors, and {networks.graph_of(network).name} has no "
            "Timm row to take them."
        )
    for _, part, state in placed:
        part.load_state_dict(state)
    return sorted({row for row, _, _ in placed})


def with_adapted_stems(network: Network, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return a whole network's `tensors`, with each Timm row's first kernel made for the channels that it reads."""
    adapted = dict(tensors)
    for name, block in network.named_modules():
        for key, own in block.features.named_parameters() if type(block) is Timm else ():
            if (given := tensors.get(f"{name}.features.{key}", own)).shape != own.shape:
                adapted[f"{name}.features.{key}"] = _for_image_channels(block, key, given)
    return adapted


def _bare(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Drop what DDP, torch.compile and `LooseTensors` put before each key."""
    wrapped = opening.LooseTensors({key.replace("_orig_mod.", ""): each for key, each in tensors.items()})
    return {key.removeprefix("model."): each for key, each in wrapped.tensors.items()}


def _timm_blocks(network: Network) -> list[tuple[int, Timm]]:
    return [(row, part) for row, layer in enumerate(network.model) for part in layer.modules() if type(part) is Timm]


def _spelling(key: str) -> str:
    """With features_only, timm renames stages.0 to stages_0, or holds the whole model as `model` or `body`."""
    return key.removeprefix("model.").removeprefix("body.").replace(".", "_")


def _timm_state(block: Timm, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    def refusal(cause: str) -> CheckpointError:
        return CheckpointError(
            f"These weights do not fit timm's {block.name}: {cause}. Name the model that they were trained as, or "
            "use weights in timm's own layout."
        )

    given, state = {_spelling(key): each for key, each in tensors.items()}, {}
    for key, own in block.features.state_dict().items():
        tensor = given.pop(_spelling(key), own if key.endswith("num_batches_tracked") else None)
        if tensor is None:
            raise refusal(f"they have no {key}")
        state[key] = tensor if tensor.shape == own.shape else _for_image_channels(block, key, tensor)
        if state[key].shape != own.shape:
            raise refusal(f"{key} is {list(tensor.shape)} in them, and {list(own.shape)} in the model")
    if extra := _foreign_layer(block, [key for key in tensors if _spelling(key) in given]):
        raise refusal(f"they have {extra}, and the model has no such layer")
    return state


def _for_image_channels(block: Timm, key: str, kernel: Tensor) -> Tensor:
    """Adapt the first convolution from grey or RGB, as timm does to the weights that it downloads."""
    from timm.models import adapt_input_conv

    features: Any = block.features
    first = features.pretrained_cfg.get("first_conv") or ()
    names = [_spelling(f"{name}.weight") for name in ([first] if isinstance(first, str) else first)]
    if _spelling(key) in names and kernel.ndim == 4 and kernel.shape[1] == 1:
        return kernel.repeat(1, block.in_channels, 1, 1) / block.in_channels
    if _spelling(key) in names and kernel.ndim == 4 and kernel.shape[1] % 3 == 0:
        with suppress(NotImplementedError):
            return adapt_input_conv(block.in_channels, kernel)
    return kernel


def _foreign_layer(block: Timm, unused: list[str]) -> str | None:
    """ResNet-34 has every tensor of ResNet-18. Only the classifier and dropped stages may be left over."""
    kept = tuple({_spelling(key).partition("_")[0] for key in block.features.state_dict()})
    suspects = [key for key in unused if key.endswith(".weight") and _spelling(key).startswith(kept)]
    if not suspects:
        return None
    with networks.seeded(0):
        known = set(map(_spelling, timm_backbone.create(block.name, block.in_channels).state_dict()))
    return next((key for key in suspects if _spelling(key) not in known), None)
