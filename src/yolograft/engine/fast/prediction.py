"""Our predictor. On the CPU it runs our OpenVINO exports, and checkpoints too where the source is long."""

from __future__ import annotations

from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torch import Tensor
from ultralytics.data.augment import LetterBox
from ultralytics.data.loaders import LoadImagesAndVideos
from ultralytics.nn.modules import Detect
from ultralytics.utils import LOGGER, WINDOWS

from yolograft.engine.fast import cpu, lookahead, openvino_graphs
from yolograft.engine.fast.compatibility import suits_any_shape
from yolograft.engine.fast.exporting import ANY_SHAPE
from yolograft.engine.fast.openvino_runner import OpenVINORunner
from yolograft.engine.fast.torch_prediction import TorchPredictor
from yolograft.threads import is_fast, thread_limit

LONG_SOURCE = 300  # images or frames; converting a checkpoint takes as long as about 200 gain by it


class FastPredictor(TorchPredictor):
    """Goes in front of a task's predictor, with every fast path."""

    _for_export: OpenVINORunner | None = None
    _is_long = False
    dataset: Any

    def setup_model(self, model: Any, verbose: bool = True) -> None:
        super().setup_model(model, verbose)
        backend, self._for_export = self.model.backend, None
        self.__dict__.pop("_for_checkpoint", None)
        if is_fast() and self.model.format == "openvino" and getattr(backend, ANY_SHAPE, False) and backend.prefetch:
            path = Path(model or self.args.model)
            precision = backend.ov_compiled_model.get_property("INFERENCE_PRECISION_HINT")
            graph = openvino_graphs.read(path if path.is_file() else next(path.glob("*.xml")))
            self._for_export = _runner_of(graph, "f32" if self.args.quantize == 32 else precision)

    def setup_source(self, source: Any, *args: Any, **kwargs: Any) -> None:
        super().setup_source(source, *args, **kwargs)
        loader, count = self.dataset, 0
        if type(loader) is LoadImagesAndVideos:
            count = loader.nf + getattr(loader, "frames", 0)  # of the first video
        self._is_long = count >= LONG_SOURCE or self.source_type.stream or self.source_type.screenshot
        if count > loader.bs and (self._for_export or (self._is_long and self._can_convert())):
            self.dataset = lookahead.Lookahead(loader, self._work_ahead)

    def pre_transform(self, im: list[Any]) -> list[Any]:
        if not (self._for_export and self.args.rect and not self.scale_fill and len({x.shape for x in im}) == 1):
            return super().pre_transform(im)
        letterbox = LetterBox(self.imgsz, auto=True, stride=self.model.stride)
        return [letterbox(image=image) for image in im]

    def preprocess(self, im: Any) -> Tensor:
        ahead = getattr(self.dataset, "current", None)
        return ahead.prepared if ahead and im is ahead.batch[1] else super().preprocess(im)

    def inference(self, im: Tensor, *args: Any, **kwargs: Any) -> Any:
        ahead = getattr(self.dataset, "current", None)
        runner = None if args or kwargs else self._runner()
        if runner is None:
            return super().inference(im, *args, **kwargs)
        self._follow_load.spare_a_core()
        return ahead.result.result() if ahead and im is ahead.prepared else runner(im)

    def _reads_interleaved(self) -> bool:
        return bool(self._for_export) or super()._reads_interleaved()

    def _runner(self) -> OpenVINORunner | None:
        if self._is_long and self._can_convert() and self._is_plain():
            return self._for_checkpoint
        return self._for_export

    def _can_convert(self) -> bool:
        if not (self._parts and cpu.has_fast_layout(self.device) and self.args.quantize is None):
            return False
        network = self.model.backend.model
        return isinstance(network.model[-1], Detect) and suits_any_shape(network) and bool(find_spec("openvino"))

    @cached_property
    def _for_checkpoint(self) -> OpenVINORunner | None:
        graph = openvino_graphs.convert(self.model.backend.model)
        if graph is None:
            return None
        if self.args.verbose:
            LOGGER.info("This source is long, so it goes through OpenVINO. quantize=32 turns that off.")
        # Ultralytics has seen OpenVINO's bfloat16 kernels fail on Windows.
        return _runner_of(graph, "bf16" if cpu.has_bfloat16(self.device) and not WINDOWS else "f32")

    def _work_ahead(self) -> lookahead.Work | None:
        runner = self._runner()
        callbacks = self.callbacks.get("on_predict_batch_start", ())
        if not runner or any(not getattr(each, "__module__", "").startswith("ultralytics.") for each in callbacks):
            return None  # the user's callback may change the images
        return lookahead.Work(super().preprocess, partial(runner, streams=lookahead.WORKERS))


def _runner_of(graph: openvino_graphs.Graph, precision: Any) -> OpenVINORunner:
    return OpenVINORunner(graph, {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": thread_limit()})
