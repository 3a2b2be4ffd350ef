"""The fast paths of prediction: bfloat16 on a CPU that has it, and CUDA graphs on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from yolograft.engine.fast import cpu, precision
from yolograft.engine.fast.compatibility import layout_arguments, suits_fast_paths
from yolograft.engine.fast.cuda_graphs import GraphReplayer, can_replay
from yolograft.engine.fast.packed import packed_convolutions
from yolograft.engine.mixins import Mixin
from yolograft.threads import is_fast


class FastPredictor(Mixin):
    """Goes in front of a task's predictor, whose model is a folded copy that nobody else holds."""

    _packed: Sequence[precision.Override] = ()
    _replayer: GraphReplayer | None = None

    def setup_model(self, model: Any, verbose: bool = True) -> None:
        if self.args.channels_last is None:
            self.args.channels_last = layout_arguments(model).get("channels_last")
        with cpu.idle_cores(model):
            super().setup_model(model, verbose)
        self._follow_load = cpu.LoadFollower()
        if self.args.compile or self.model.format != "pt" or not suits_fast_paths(self.model.backend.model):
            return
        self._parts = list(self.model.backend.model.modules())
        if self.args.quantize is None and cpu.has_bfloat16(self.device):
            self._packed = packed_convolutions(self.model.backend.model)
        if is_fast() and can_replay(self.model.backend.model, self.device):
            self._replayer = GraphReplayer(self.model.backend.model)

    def inference(self, im: Tensor, *args: Any, **kwargs: Any) -> Any:
        if self.model.format == "pt":
            self._follow_load(self.device)
        run = super().inference
        # Embeddings are compared with each other, heat maps need gradients, and re-identification reads the maps.
        is_plain = not (self.args.embed or self.args.visualize or self.args.augment or args or kwargs)
        if not (self._packed or self._replayer) or not is_plain or self._is_watched():
            return run(im, *args, **kwargs)
        if self._replayer:
            return self._replayer(run, im)
        with precision.in_bfloat16(self.model.backend.model, self._packed):
            return run(im)

    def _is_watched(self) -> bool:
        """Whether a hook reads what a layer computes. A replay would not call it, and it expects float32."""
        return any(part._forward_hooks or part._forward_pre_hooks for part in self._parts)
