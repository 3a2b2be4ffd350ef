"""Any of timm's models as a backbone (Wightman, PyTorch Image Models). Importing timm takes seconds, so it waits."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from yolograft.blocks.algebra import Affine
from yolograft.blocks.dataflow import normalised_convs, unused_parameters
from yolograft.blocks.gcnet import InputNorm
from yolograft.blocks.norms import PinnedBatchNorm2d, allow_one_image
from yolograft.blocks.registry import block
from yolograft.errors import BlockError, did_you_mean

_TRIAL_SIZE = 96, 160  # not square, and no multiple of a usual window
_ANY_SIZE = ({"strict_img_size": False}, {"dynamic_img_size": True})  # as Swin and as ViT spell it


@block(paper="timm, github.com/huggingface/pytorch-image-models")
class Timm(nn.Module):
    """One of timm's models without its classifier. It returns a list of maps, finest first, for `Index` rows to pick.

    It starts untrained, and downloads nothing. It reads the image, and normalises it as the weights of that `name`
    expect. `maps` keeps only that many maps, and drops the stages after them.
    """

    is_sealed = True  # its parts are timm's: it folds them itself, and its row builds all their attributes again

    def __init__(self, in_channels: int, name: str, maps: int | None = None) -> None:
        super().__init__()
        self.name, self.in_channels, self.is_folded = name, in_channels, False
        self.out_of_place: list[Any] = []
        with torch.inference_mode(False):  # the trial follows gradients, also where predict opens a checkpoint
            features = _features(name, in_channels, maps)
            self.normalise = InputNorm(in_channels, features.pretrained_cfg["mean"], features.pretrained_cfg["std"])
            self.normalise.register_buffer("millionths", self.normalise.millionths)  # saved: timm's table may change
            self.features = features
            self.is_channels_last = getattr(features, "output_fmt", None) == "NHWC"
            if not self.normalise.millionths.is_meta:
                self._try_out()
        for part in features.modules():
            if type(part) is nn.BatchNorm2d:
                part.__class__ = PinnedBatchNorm2d
            if not getattr(part, "inplace", True):
                self.out_of_place.append(part)

    def forward(self, x: Tensor) -> list[Tensor]:
        for part in self.out_of_place:  # Ultralytics turns on every `inplace` flag in a checkpoint
            part.inplace = False
        maps = self.features(self.normalise(x))
        return [each.permute(0, 3, 1, 2).contiguous() for each in maps] if self.is_channels_last else list(maps)

    def reparameterize(self) -> None:
        """Merge branches as timm does, and then fold each BatchNorm that is a convolution's only reader."""
        from timm.layers import BatchNormAct2d, Conv2dSame
        from timm.utils import reparameterize_model

        if self.is_folded:  # some of timm's blocks cannot do it twice
            return
        self.is_folded = True
        reparameterize_model(getattr(self.features, "model", self.features), inplace=True)
        # Exact classes, as a subclass may do more: StdConv2d normalises its own kernel.
        kinds = (nn.Conv2d, Conv2dSame), (nn.BatchNorm2d, PinnedBatchNorm2d, BatchNormAct2d)
        with self._on_trial() as image:
            pairs = normalised_convs(self, image, *kinds)
        for conv, name in pairs:
            norm: Any = self.get_submodule(name)
            Affine.of(conv).normalised(norm).write_to(conv)
            self.set_submodule(name, getattr(norm, "act", nn.Identity()))
        self.train(self.training)

    @contextmanager
    def _on_trial(self) -> Iterator[Tensor]:
        """Yield a blank image, which can be run without touching any statistics."""
        training = self.training
        try:
            yield next(self.eval().parameters()).new_zeros(1, self.in_channels, *_TRIAL_SIZE)
        finally:
            self.train(training)

    def _try_out(self) -> None:
        """Refuse a model that is tied to one image size, and prepare the others for training."""
        pooled = []

        def note_pooled(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            if inputs[0].numel() == inputs[0].shape[1]:
                pooled.append(norm)

        with self._on_trial() as image, torch.enable_grad(), ExitStack() as hooks:
            for part in self.modules():
                if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d):
                    hooks.enter_context(part.register_forward_pre_hook(note_pooled))
            try:
                maps = self(image)
            except (AssertionError, RuntimeError) as error:
                cause = str(error).strip().partition("\n")[0].rstrip(".") or "an assertion fails"
                raise BlockError(
                    f"timm's {self.name} does not run at every image size that is a multiple of 32, which training "
                    f"and validation need. At {_TRIAL_SIZE[0]}×{_TRIAL_SIZE[1]}: {cause}. Choose another model."
                ) from error
        if maps[0].shape[2] == maps[0].shape[3]:
            raise BlockError(
                f"timm's {self.name} resizes every image to one size, so its maps have no stride. Choose another model."
            )
        for norm in pooled:
            allow_one_image(norm)
        for part, name in unused_parameters(self, maps):  # DDP would wait for their gradients
            unused = part.get_parameter(name).detach()
            delattr(part, name)
            part.register_buffer(name, unused)


def settings_of(name: str) -> Any:
    """Return timm's PretrainedCfg for `name`, if it has one. Refuse any name that timm itself does not hold."""
    import timm

    if not (isinstance(name, str) and re.fullmatch(r"[\w.-]+", name)):
        raise BlockError(
            f"{name!r} is not a timm model's name, such as resnet18.a1_in1k. A hub address or a folder is not taken, "
            "because opening a checkpoint must not download or read anything. Give the model's name, and load its "
            "weights from a file."
        )
    if timm.is_model(name):
        with suppress(RuntimeError):  # an unknown tag
            return timm.models.get_pretrained_cfg(name)
    hint = did_you_mean(name, timm.list_models(include_tags="." in name))
    raise BlockError(f"timm {timm.__version__} has no model {name}.{hint or ' timm.list_models() lists them.'}")


def create(name: str, channels: int, **options: Any) -> Any:
    """Return timm's model, made to take any image size if it can be."""
    import timm

    if getattr(settings_of(name), "fixed_input_size", True):
        for any_size in _ANY_SIZE:
            with suppress(TypeError):  # it has no such argument
                return timm.create_model(name, in_chans=channels, **any_size, **options)
    return timm.create_model(name, in_chans=channels, **options)


def _features(name: str, channels: int, maps: int | None) -> Any:
    try:
        features = create(name, channels, features_only=True)
    except (AssertionError, AttributeError, RuntimeError) as error:
        raise BlockError(
            f"timm's {name} cannot be a backbone, as it gives no feature maps with features_only=True "
            f"({str(error).rstrip('.')}). Choose another model."
        ) from error
    indices = features.feature_info.out_indices
    if maps is None or maps == len(indices):
        return features
    if not 1 <= maps < len(indices):
        raise BlockError(f"timm's {name} has {len(indices)} maps, so maps is 1 to {len(indices)}, and not {maps}.")
    features = create(name, channels, features_only=True, out_indices=tuple(indices[:maps]))
    if type(features).__name__ in ("EfficientNetFeatures", "MobileNetV3Features"):  # these would run every stage
        features.blocks = features.blocks[: features.feature_info.get("stage")[-1]]
    return features
