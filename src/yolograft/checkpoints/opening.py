"""Opening any .pt file: ours, stock ones, forks' and plain state dicts, downloading it first if it is published."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from torch import Tensor, nn
from ultralytics.utils import SETTINGS, downloads

from yolograft import zoo
from yolograft.checkpoints import forks, pickles
from yolograft.compat import seams
from yolograft.errors import CheckpointError, GraphError, MissingFileError, did_you_mean
from yolograft.network import networks, stamps
from yolograft.network.networks import Network

START = "start.pt"  # stands in for a run's last.pt until the first epoch is saved


class LooseTensors(nn.Module):
    """A state dict with no graph. Ultralytics only passes weights around as modules."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.names: dict[int, str] = {}
        self.tensors = {re.sub(r"^(module\.|model\.)*", "model.", key): value for key, value in tensors.items()}


Weights = Network | LooseTensors


def as_weights(contents: Any) -> Weights:
    """Return the network in a checkpoint's contents, or else the state dict in them."""
    if isinstance(contents, nn.Module):
        return cast(Network, contents)
    if isinstance(contents, Mapping) and contents:
        if all(isinstance(value, Tensor) for value in contents.values()):
            return LooseTensors(contents)
        for key in ("ema", "model", "state_dict", "model_state_dict"):
            if isinstance(contents.get(key), nn.Module | Mapping):
                return as_weights(contents[key])
    raise CheckpointError("it holds neither a model nor a state dict.")


def open_checkpoint(name: str | Path, safe_only: bool | None = None) -> tuple[dict[str, Any], str]:
    """Do what Ultralytics' torch_safe_load does. Through yolograft.YOLO, no code from the file is run."""
    file = _local_file(name)
    try:
        if seams.is_in_charge() or _needs_us(file):
            file = _existing(file)
            return from_bytes(file.read_bytes(), file.name), str(file)
        contents, found = seams.torch_safe_load(file if file.is_file() else name, safe_only)
        network = contents.get("ema") or contents.get("model")
        if isinstance(network, nn.Module) and not networks.is_ours(network) and forks.has_yolov13_attention(network):
            contents = forks.rebuilt(contents, cast(Network, network), file.name)
        return contents, found
    except (CheckpointError, GraphError) as error:
        raise CheckpointError(f"{file} cannot be opened: {error}") from None


def from_bytes(data: bytes, name: str) -> dict[str, Any]:
    is_safetensors = name.lower().endswith(".safetensors")
    contents: Any = _safetensors(data) if is_safetensors else pickles.revive(pickles.read(data)[0])
    weights: Any = as_weights(contents)
    if isinstance(weights, LooseTensors):
        with suppress(KeyError, TypeError):  # where MMSegmentation keeps them
            weights.names = dict(enumerate(map(str, contents["meta"]["dataset_meta"]["classes"])))
        return {"model": weights}
    contents = {"model": weights} if contents is weights else contents
    has_rows = isinstance(getattr(weights, "model", None), nn.Sequential) and hasattr(weights, "yaml")
    if has_rows and not networks.is_ours(weights):
        if not forks.runs_as_pickled(weights):
            return forks.rebuilt(contents, weights, name)
        stamps.stamp(weights.model)
    if any(isinstance(part, pickles.Missing) for part in weights.modules()):
        raise CheckpointError("it holds no model graph.")
    return dict(contents)


def _safetensors(data: bytes) -> dict[str, Tensor]:
    from safetensors import SafetensorError
    from safetensors.torch import load

    try:
        return load(data)
    except SafetensorError as error:
        raise CheckpointError(pickles.DAMAGED) from error


def _needs_us(file: Path) -> bool:
    """Whether stock Ultralytics lacks the classes in `file`. It opens no .pth file either."""
    with suppress(CheckpointError, OSError):
        names = pickles.read(file.read_bytes())[1]
        return file.suffix == ".pth" or any(name.startswith("mmengine.") or pickles.is_missing(name) for name in names)
    return False


def _existing(file: Path) -> Path:
    if not file.is_file() and (file.name in downloads.GITHUB_ASSETS_NAMES or "yolov5" in file.name):
        file = Path(downloads.attempt_download_asset(file))
    if file.is_file():
        return file
    if file.name == "last.pt" and file.with_name(START).is_file():
        raise MissingFileError(f"{file} does not exist, as its run stopped in the first epoch. Resume {START} there.")
    beside = [each.name for each in file.parent.glob("*.pt")]
    raise MissingFileError(f"{file} does not exist.{did_you_mean(file.name, [*beside, *zoo.published_weights()])}")


def _local_file(name: str | Path) -> Path:
    file = Path(name).expanduser()
    cached = Path(SETTINGS["weights_dir"]) / file
    if file.exists() or cached.exists():
        return file if file.exists() else cached
    if url := zoo.weights_url(file.name):
        try:
            downloads.safe_download(url=url, file=file, unzip=False, min_bytes=1e5)
        except ConnectionError as error:
            raise MissingFileError(
                f"{file} is not here, and could not be downloaded from {url}. Put the file here yourself, or set "
                f"{zoo.MIRROR_VARIABLE} to a mirror."
            ) from error
    return file
