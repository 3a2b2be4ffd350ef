"""The fast paths of prediction: bfloat16 on a CPU that has it, and CUDA graphs on a GPU."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from yolograft.engine.fast import cpu, precision
from yolograft.engine.fast.compatibility import layout_arguments, suits_fast_paths
from yolograft.engine.fast.cuda_graphs import GraphReplayer
from yolograft.engine.mixins import Mixin
from yolograft.threads import is_fast


class FastPredictor(Mixin):
    """Goes in front of a task's predictor, whose model is a folded copy that nobody else holds."""

    _bfloat16 = False
    _replayer: GraphReplayer | None = None

    def setup_model(self, model: Any, verbose: bool = True) -> None:
        if self.args.channels_last is None:
            vars(self.args).update(layout_arguments(model))
        with cpu.all_cores():
            super().setup_model(model, verbose)
        if self.args.compile or self.model.format != "pt" or not suits_fast_paths(self.model.backend.model):
            return
        self._bfloat16 = self.args.quantize is None and cpu.has_bfloat16(self.device)
        if is_fast() and self.device.type == "cuda" and not torch.version.hip:
            self._replayer = GraphReplayer(self.model.backend.model)

    def inference(self, im: Tensor, *args: Any, **kwargs: Any) -> Any:
        run = super().inference
        # Embeddings are compared with each other, heat maps need gradients, and re-identification reads the maps.
        is_plain = not (self.args.embed or self.args.visualize or self.args.augment or args or kwargs)
        if not (self._bfloat16 or self._replayer) or not is_plain or self._is_watched():
            return run(im, *args, **kwargs)
        if self._replayer:
            return self._replayer(run, im)
        with precision.in_bfloat16(self.model.backend.model):
            return run(im)

    def _is_watched(self) -> bool:
        """Whether a hook reads what a row computes. A replay would not call it, and it expects float32."""
        return any(row._forward_hooks or row._forward_pre_hooks for row in self.model.backend.model.model)
