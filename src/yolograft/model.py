"""`yolograft.YOLO`: Ultralytics' YOLO interface, with grafting and safer defaults."""

from __future__ import annotations

import yolograft.compat  # noqa: F401 (it has to be the one that imports Ultralytics)

# isort: split

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import ultralytics
from torch import nn
from ultralytics.engine.model import Model
from ultralytics.nn import tasks
from ultralytics.utils import DEFAULT_CFG_DICT, LOGGER, YAML
from ultralytics.utils.checks import check_yaml
from ultralytics.utils.torch_utils import is_qat

from yolograft import zoo
from yolograft.accel import cpu
from yolograft.accel.compatibility import layout_arguments, training_layout_arguments
from yolograft.accel.openvino_graphs import FastExporter
from yolograft.accel.prediction import FastPredictor
from yolograft.accel.validation import FastValidator
from yolograft.blocks.plugins import BlockFiles, load_block_files
from yolograft.checkpoints import gcnet_weights, saving
from yolograft.checkpoints.opening import LooseTensors, as_weights
from yolograft.compat import patches, seams, workers
from yolograft.compat.seams import mixed
from yolograft.data.locating import require_data
from yolograft.errors import CheckpointError, NotANetworkError
from yolograft.export import exports
from yolograft.graft import freshness, grafting, loading
from yolograft.graft.report import Report
from yolograft.graph.edits import Edit, Insert, Levels, Remove, Replace, Rewire, Set, Swap
from yolograft.graph.selection import Selection
from yolograft.graph.value import Graph
from yolograft.network import folding, graphs, networks, stamps
from yolograft.network.networks import Network
from yolograft.train import checkpointing, resuming
from yolograft.train.trainer import check_before_training, trainer_for
from yolograft.train.validator import SafePredictor, SafeValidator

Data = str | Path | None

patches.guard()


def settings_in(file: str | Path | None) -> dict[str, Any]:
    """Return what the file that `cfg=` names holds."""
    return {} if file in (None, "", "None") else dict(YAML.load(check_yaml(file)))


class YOLO(ultralytics.YOLO):
    """A model from a graph, a checkpoint or an export. `blocks` names Python files with blocks of your own.

    Example:
        model = YOLO("best.pt").replace("every stride-2 Conv", "GCBlock", paths=4)
        model.train(data="data.yaml", epochs=10)
        model.export(format="onnx")
    """

    model: Network
    model_name: str
    predictor: Any
    trainer: Any
    ckpt: dict[str, Any]
    report: Report | None = None  # what became of each row in the last graft or load

    def __init__(
        self, model: Any = "yolo26n.pt", task: str | None = None, verbose: bool = False, blocks: BlockFiles = ()
    ) -> None:
        load_block_files(blocks)
        if isinstance(model, str | Path) and zoo.weights_url(f"{model}.pt"):
            model = f"{model}.pt"
        with seams.in_charge():
            Model.__init__(self, model, task, verbose)
            self._check_opened()
        self._join_family()

    @property
    def task_map(self) -> dict[str, dict[str, Any]]:
        return _with_our_parts(super().task_map)

    @property
    def graph(self) -> Graph:
        self._require_network()
        return networks.exact_graph(self.model)

    def replace(self, rows: Selection, block: str | type, /, *, data: Data = None, **options: Any) -> YOLO:
        """Return a new model with `block` in place of `rows`, or with `inside=True` of the units in them.

        Other keywords are the block's arguments, `repeats` and `gate`. With `data`, a layer that cannot start out as
        the old one is fitted to it.

        Example:
            model.replace([0, 1, 3], "GCBlock", paths=4)
        """
        return self.graft(Replace(rows, block, **options), data=data)

    def insert(self, rows: Selection, block: str | type, /, *, data: Data = None, **options: Any) -> YOLO:
        """Return a new model with `block` after each of `rows`.

        In a trained model it goes behind a closed gate, unless `gate=False`.

        Example:
            model.insert(10, "GnConv", order=3)
        """
        return self.graft(Insert(rows, block, **options), data=data)

    def remove(self, rows: Selection, *, data: Data = None) -> YOLO:
        """Return a new model without `rows`. Their readers read what they read.

        Example:
            model.remove("C2PSA")
        """
        return self.graft(Remove(rows), data=data)

    def rewire(self, rows: Selection, sources: int | Sequence[int], *, data: Data = None) -> YOLO:
        """Return a new model in which `rows` read `sources`.

        Example:
            model.rewire(22, 21)
        """
        return self.graft(Rewire(rows, sources), data=data)

    def set(self, *, data: Data = None, **settings: Any) -> YOLO:
        """Return a new model with other settings of its graph, such as its losses. None restores a default.

        Example:
            model.set(box_loss="WIoU", class_loss="Focal(gamma=1.5)")
        """
        return self.graft(Set(**settings), data=data)

    def swap(self, part: str, to: str | type, /, *, data: Data = None, **options: Any) -> YOLO:
        """Return a new model with another backbone, neck or head. With `data`, the new part is fitted to the old one.

        Example:
            model.swap("backbone", "timm/resnet18.a1_in1k", data="data.yaml")
        """
        return self.graft(Swap(part, to, **options), data=data)

    def levels(self, *levels: str | Sequence[str], data: Data = None) -> YOLO:
        """Return a new model that detects at these levels. A new one detects nothing yet, unless `data` fits it.

        Example:
            model.levels("P2", "P3", "P4", "P5")
        """
        return self.graft(Levels(*levels), data=data)

    def graft(self, *edits: Edit, data: Data = None) -> YOLO:
        """Return a new model with all of `edits`, whose row numbers all refer to this model.

        Example:
            model.graft(Insert(4, "GnConv"), Replace(5, "GCBlock"))
        """
        self._require_network()
        stamps.require_unaltered(self.model)
        if freshness.is_untrained(self.model):
            (network, notes), report = grafting.untrained_graft(self.model, edits), None
        else:
            network, report = grafting.graft(self.model, edits, data)
            notes = [str(report)]
        for note in notes:
            LOGGER.info(note)
        new = copy(self)
        new.__dict__.update(_modules={}, trainer=None, metrics=None, overrides=dict(self.overrides))
        new.callbacks = {event: list(functions) for event, functions in self.callbacks.items()}
        new._start(network, report)
        new._join_family()
        return new

    def load(self, weights: Any = "yolo26n.pt") -> YOLO:
        """Take the weights of a checkpoint, model or state dict, matching rows by the two graphs.

        Example:
            YOLO("yolov13n-GnConv.yaml").load("yolov13n.pt")
        """
        self._require_network()
        if isinstance(weights, str | Path):
            with seams.in_charge():
                weights = tasks.load_checkpoint(weights)[0]
        source = as_weights(weights.model if isinstance(weights, ultralytics.YOLO) else weights)
        self.model, self.report = loading.started_from(self.model, source)
        self.overrides.pop("pretrained", None)
        self.model.args = {**DEFAULT_CFG_DICT, **self.overrides}
        self.ckpt, self.ckpt_path, self.predictor = {}, None, None
        return self

    def fuse(self, verbose: bool = True, imgsz: int | list[int] = 640) -> YOLO:
        """Fold the model now. Predict, val and export do that by themselves, on a copy."""
        self._require_network()
        with seams.in_charge():
            folding.fold(self.model, verbose, imgsz)
        self.predictor = None
        return self

    def save(self, filename: str | Path = "saved_model.pt") -> None:
        """Write a checkpoint in full precision or, to a .yaml name, the graph alone."""
        self._require_network()
        path = Path(filename).expanduser()
        saving.save(self.model, self.ckpt, self.overrides, path)
        if self.ckpt_path is None and path.suffix == ".pt":
            self.model.pt_path = str(path)  # exports are named after it

    def train(self, trainer: type | None = None, blocks: BlockFiles = (), **kwargs: Any) -> Any:
        """Check the graph, and train it. The arguments are Ultralytics'."""
        self._require_network()
        load_block_files(blocks)
        in_file = settings_in(kwargs.get("cfg"))
        kwargs |= resuming.sparing_the_old_run(kwargs, in_file)
        given = {**in_file, **kwargs}
        with seams.in_charge():
            if file := resuming.checkpoint_asked_for(given, resuming.last_saved_by(self.trainer) or self.ckpt_path):
                kwargs |= resuming.arguments_to_resume(file, {**kwargs, "data": given.get("data")})
                self.task = kwargs["task"]
            else:
                self.model = folding.training_form(self.model)
                check_before_training(self.model)
                # Only with a checkpoint does Ultralytics train the model in memory, and not the file that it came from.
                self.ckpt = self.ckpt or {"epoch": -1}
            before, self.trainer = self.model, None
            trainer = trainer_for(trainer or self.task_map[self.task]["trainer"])
            try:
                with cpu.idle_cores(self.model):
                    return super().train(trainer, **{**training_layout_arguments(self.model), **kwargs})
            except BaseException as error:
                self._take_back(before, error)
                raise

    def predict(self, source: Any = None, stream: bool = False, predictor: type | None = None, **kwargs: Any) -> Any:
        """Predict in float32, unless `quantize` says otherwise. The arguments are Ultralytics'."""
        self._choose_head(kwargs)
        return super().predict(source, stream, predictor and mixed(SafePredictor, predictor), **kwargs)

    def val(self, validator: type | None = None, **kwargs: Any) -> Any:
        """Score the model in float32, unless `quantize` says otherwise. The arguments are Ultralytics'."""
        if kwargs.get("data") is None:
            folder = ((self.ckpt or {}).get("train_args") or {}).get("save_dir")
            kwargs["data"] = resuming.data_of(self.ckpt_path or self.model_name, self.overrides.get("data"), folder)
            require_data("val", kwargs["data"])
        self._choose_head(kwargs)
        validator = validator and mixed(SafeValidator, validator)
        with cpu.idle_cores(self.model):
            return super().val(validator, **{**layout_arguments(self.model), **kwargs})

    def export(self, **kwargs: Any) -> str:
        """Export a folded copy of the model. The arguments are Ultralytics'."""
        self._require_network()
        if kwargs.get("int8") or str(kwargs.get("quantize")).lower() in ("8", "int8", "w8a8", "w8a16"):
            require_data("An int8 export", kwargs.get("data") or is_qat(self.model))
        self._choose_head(kwargs)
        with seams.in_charge(), exports.needing_packages(str(kwargs.get("format", ""))):
            return FastExporter.export(self, kwargs)

    def info(self, *args: Any, **kwargs: Any) -> Any:
        """Log and return the layers, parameters, gradients and GFLOPs, which are counted as `yolograft check` does."""
        with seams.in_charge():
            return super().info(*args, **kwargs)

    def benchmark(self, *args: Any, **kwargs: Any) -> Any:
        with seams.in_charge(), workers.exports_opened_by(YOLO):
            return super().benchmark(*args, **kwargs)

    def tune(self, *args: Any, **kwargs: Any) -> Any:
        require_data("tune", kwargs.get("data") or self.overrides.get("data"))
        with seams.in_charge(), workers.trials_run_by_us():
            return super().tune(*args, **kwargs)

    def _new(self, cfg: str, task: str | None = None, verbose: bool = False) -> None:
        self._start(networks.build_network(graphs.load_graph(cfg), verbose), None)
        freshness.mark_untrained(self.model)

    def _join_family(self) -> None:
        """Become an RTDETR, YOLOWorld or YOLOE too, with their trainers, if the network is one. Its name has no say."""
        self.__class__ = kind = seams.original_class(self)
        super().__init__(self)
        if (family := type(self)) is not kind:
            task_map = property(lambda model: _with_our_parts(vars(family)["task_map"].fget(model)))
            self.__class__ = type(family.__name__, (family, kind), {"task_map": task_map, "_original": kind})

    def _check_opened(self) -> None:
        held, name = self.model, self.model_name
        if isinstance(held, str) and Path(held).suffix == ".pth":  # Ultralytics would open it only when it is used
            held = tasks.load_checkpoint(held)[0]
        if isinstance(held, str):
            exports.require_runtime(held)
        elif isinstance(held, LooseTensors):
            example = "gcnet-s.yaml" if gcnet_weights.are_of_a_gcnet(held.tensors) else "yolov13n.yaml"
            raise CheckpointError(
                f"{name} holds tensors but no graph. Name its graph too, like YOLO('{example}').load('{name}')."
            )

    def _choose_head(self, arguments: dict[str, Any]) -> None:
        """Folding drops the head that is not in use."""
        given = {**self.overrides, **arguments}
        network = folding.with_head(self.model, given.get("end2end") is True or given.get("nms") is False)
        if network is not self.model:
            self.model, self.predictor = network, None

    def _require_network(self) -> None:
        if not isinstance(self.model, nn.Module):
            raise NotANetworkError(f"{self.model} is an export, which can only predict and be validated. Open its .pt.")

    def _take_back(self, before: Network, error: BaseException) -> None:
        """After a run that was stopped, hold an ordinary network again, with whatever it has learned."""
        self.model, self.predictor = checkpointing.learned_so_far(self.trainer) or before, None
        if isinstance(error, KeyboardInterrupt) and resuming.last_saved_by(self.trainer):
            LOGGER.info(f'\nTo carry on from the last whole epoch: yolograft train resume="{self.trainer.save_dir}"')

    def _start(self, network: Network, report: Report | None) -> None:
        """Make this the model of a network that has no file."""
        self.model, self.report, self.task = network, report, network.task
        self.cfg = self.model_name = network.yaml["yaml_file"]
        self.ckpt, self.ckpt_path, self.predictor = {}, None, None
        self.overrides.update(model=self.cfg, task=self.task)
        network.args = {**DEFAULT_CFG_DICT, **self.overrides}


def _with_our_parts(task_map: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {
        task: {
            **roles,
            "predictor": mixed(SafePredictor, mixed(FastPredictor, roles["predictor"])),
            "validator": mixed(SafeValidator, mixed(FastValidator, roles["validator"])),
        }
        for task, roles in task_map.items()
    }
