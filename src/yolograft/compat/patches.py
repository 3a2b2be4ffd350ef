"""Every lasting patch of Ultralytics, and the private names that our subclasses rely on."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import cache, wraps
from pkgutil import resolve_name
from typing import Any, NamedTuple

from yolograft import threads
from yolograft.compat import offline, seams
from yolograft.errors import blaming_ultralytics, replace_missing_characters


class Scope(Enum):
    TEACHING = auto()  # from `import yolograft` on; it leaves stock models alone unless yolograft.YOLO is the caller
    OUR_CALLS = auto()  # only for calls that come through yolograft.YOLO
    PROCESS = auto()  # once yolograft.YOLO is imported; Ultralytics reaches these where no caller is known


class Patch(NamedTuple):
    theirs: str
    ours: Any  # a value, or the name of one in yolograft
    scope: Scope


PATCHES = (
    # Our graphs and checkpoints, and our blocks in DDP workers.
    Patch("nn.tasks:yaml_model_load", "teaching:yaml_model_load", Scope.TEACHING),
    Patch("nn.tasks:parse_model", "teaching:parse_model", Scope.TEACHING),
    Patch("nn.tasks:guess_model_task", "teaching:guess_model_task", Scope.TEACHING),
    Patch("nn.tasks:torch_safe_load", "checkpoints.opening:open_checkpoint", Scope.TEACHING),
    Patch("utils.dist:generate_ddp_file", "compat.workers:generate_ddp_file", Scope.TEACHING),
    # Data is read by our readers, and never written to. Int8 exports and users' trainers make data sets of their own.
    Patch("data.utils:check_det_dataset", "data.locating:open_data_file", Scope.OUR_CALLS),
    Patch("data.utils:check_cls_dataset", "data.folders:open_class_folders", Scope.OUR_CALLS),
    Patch("data.base:BaseDataset.__init__", "data.datasets:init_data_set", Scope.OUR_CALLS),
    Patch("data.dataset:ClassificationDataset.__init__", "data.datasets:init_class_folders", Scope.OUR_CALLS),
    Patch("data.utils:check_image", "data.images:check_image", Scope.PROCESS),
    Patch("data.utils:IMG_FORMATS", "data.paths:IMAGE_SUFFIXES", Scope.PROCESS),
    # One way of counting FLOPs, and never a silent zero.
    Patch("utils.torch_utils:get_flops", "network.flops:get_flops", Scope.OUR_CALLS),
    # No downloaded model or font, no version check, no pip or apt, and no analytics.
    Patch("utils.checks:check_amp", "train.half_precision:check_amp", Scope.OUR_CALLS),
    Patch("utils.checks:check_font", "compat.fonts:check_font", Scope.PROCESS),
    Patch("utils:ONLINE", False, Scope.PROCESS),
    Patch("utils:AUTOINSTALL", False, Scope.PROCESS),
    Patch("utils.events:events.enabled", False, Scope.PROCESS),
)
# If one of these moved, what we put in its place would never be called.
PRIVATE_NAMES = (
    "engine.model:Model._new",
    "cfg:_YOLO_CLI_COMMAND",
    "utils:SettingsManager._validate_settings",
    "utils:SettingsManager._save",
    "nn.modules.head:Detect._inference",
    "nn.tasks:BaseModel._remap_cls_by_names",
    "data.dataset:YOLODataset._load_or_scan_cache",
)


@cache
def teach() -> None:
    """Teach Ultralytics our models."""
    _apply(Scope.TEACHING)


@cache
def guard() -> None:
    """Make Ultralytics safe. This comes with yolograft.YOLO, and never by `import yolograft` alone."""
    for name in PRIVATE_NAMES:
        seams.find(name)
    _apply(Scope.OUR_CALLS, Scope.PROCESS)
    threads.forget_ultralytics_default()
    offline.opt_out_of_telemetry()
    replace_missing_characters()


def replacement(patch: Patch) -> Any:
    return resolve_name(f"yolograft.{patch.ours}") if isinstance(patch.ours, str) else patch.ours


def _apply(*scopes: Scope) -> None:
    with blaming_ultralytics():  # all are imported first, since a module of ours may keep the original
        chosen = [(patch, replacement(patch)) for patch in PATCHES if patch.scope in scopes]
    for patch, ours in chosen:
        is_conditional = patch.scope is Scope.OUR_CALLS
        seams.rebind(patch.theirs, _when_in_charge(ours, seams.find(patch.theirs)) if is_conditional else ours)


def _when_in_charge(ours: Callable[..., Any], stock: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(stock)
    def choose(*args: Any, **kwargs: Any) -> Any:
        return (ours if seams.is_in_charge() else stock)(*args, **kwargs)

    return choose
