"""From a study to its runs. Every variant is built and checked here, before anything trains."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch

from yolograft.accel import is_fast
from yolograft.accel.compatibility import suits_fast_paths
from yolograft.blocks.plugins import load_block_files
from yolograft.compat.log import quiet
from yolograft.data.inventory import Inventory, take_inventory
from yolograft.errors import StudyError, YolograftError
from yolograft.graft import pretrained
from yolograft.graph.writing import graph_to_yaml
from yolograft.inspect.check import faults_in
from yolograft.inspect.cost import training_bytes
from yolograft.model import YOLO
from yolograft.network import networks
from yolograft.study.plan import starts
from yolograft.study.plan.file import Source, Study, read_study
from yolograft.study.plan.recipes import recipes_of
from yolograft.study.plan.settings import (
    differences,
    given_settings,
    scoring_settings,
    settings_for,
    shared_settings,
    splits_to_score,
)
from yolograft.study.plan.variants import Variant, variants_of
from yolograft.study.run import user_code
from yolograft.study.run.jobs import BASELINE, Job
from yolograft.study.run.starting import starting_model
from yolograft.study.run.training import package_versions

_TOLERATED_FAULTS = ("no gradient", "half precision")
_NOTABLE_CHANGE = 0.01  # in the model's output, from the checkpoint's


@dataclass(frozen=True)
class Plan:
    study: Study
    task: str
    data: Inventory
    settings: dict[str, Any]
    splits: list[str]  # whose images are scored, all together
    device: str  # as the study asks for it, if it does
    variants: list[Variant]  # the baseline first
    notes: list[str]
    jobs: Sequence[Job] = ()  # seed by seed, with those that a later stage may need
    run_bytes: int = 0  # about the most memory that a run on the CPU takes

    @property
    def comparisons(self) -> list[tuple[str, str]]:
        """Each variant against the baseline, and against its control if it has one."""
        return [(each.name, other) for each in self.variants[1:] for other in (BASELINE, each.control) if other]


def plan_study(source: Source, data: str | Path = "") -> Plan:
    """Read a study, build and check its variants, and return what `ablate` would run. Nothing is trained or written.

    `data` takes the place of the study's own data set.

    Example:
        [variant.name for variant in plan_study("study.yaml").variants]
    """
    study = read_study(source, data)
    recipes, given = recipes_of(study), given_settings(study)
    device, split = given.pop("device", None), given.pop("split", None)
    with _blaming(study, "blocks"):
        load_block_files(map(study.locate, study.contents.blocks))
    with _blaming(study, "model"):
        model = starts.trainable(study.locate(study.contents.model))
    if model.overrides.get("single_cls"):  # or only some variants would take it from the checkpoint
        given.setdefault("single_cls", True)
    locate = os.path.expanduser if data else study.locate
    with nullcontext() if data else _blaming(study, "data"):
        found = take_inventory(locate(study.contents.data), model.task, given)
    settings = shared_settings(study, given, model, found)
    splits = splits_to_score(study, split, settings, model.task, found)
    variants, notes = variants_of(study, recipes, starts.start_of(study.contents.model, model, found), found)
    plan = Plan(study, model.task, found, settings, splits, _as_text(device), variants, _data_notes(found) + notes)
    with quiet():
        return _with_jobs(plan)


def _with_jobs(plan: Plan) -> Plan:
    """Make each variant's starting model as its runs will, and check that."""
    variants, jobs, sizes, kinds, notes = [], [], [], set(), list(plan.notes)
    for variant in plan.variants:
        own = given_settings(plan.study, variant.origin, variant.train)
        keys = ("variants", variant.origin) if variant.origin else ("model",)
        try:
            job = _job(plan, variant, settings_for(variant, own, plan.settings, plan.task))
            start = starting_model(job, partial(starts.require_enough_kept, variant.start))
            notes += _check(plan, variant, start, job.settings["imgsz"])
        except (YolograftError, OSError) as error:
            if not variant.is_combination:
                raise plan.study.error(f"in the variant {variant.name!r}, {error}", *keys) from None
            notes.append(f"The combination {variant.name} is left out: {error}")
            continue
        batch = min(job.settings["batch"], len(plan.data.images["train"]))
        sizes.append(training_bytes(start.model, job.settings["imgsz"], batch))
        kinds.add(suits_fast_paths(start.model))
        code, behaviour = user_code.identify(start.model)
        jobs.append(replace(job, depends_on={**job.depends_on, "code": code}, behaviour=behaviour))
        starts_apart = _loses_output(start) or variant.start.checkpoint != plan.variants[0].start.checkpoint
        variants.append(replace(_with_differences(plan, variant, own), starts_apart=starts_apart))
    if len(kinds) > 1 and plan.settings.get("amp") is True:
        notes.append("On the CPU, amp=True can mean bfloat16 for some of these variants and float32 for others.")
    seeded = [replace(job, seed=seed) for seed in plan.study.contents.stages[-1] for job in jobs]
    return replace(plan, variants=variants, jobs=seeded, run_bytes=max(sizes), notes=notes)


def _job(plan: Plan, variant: Variant, settings: dict[str, Any]) -> Job:
    start, teacher = variant.start, _teacher(plan, settings.get("distill_model"))
    backbone = _backbone_weights(plan, variant)
    files = {"checkpoint": start.checkpoint, "teacher": teacher} | ({"backbone": backbone} if backbone else {})
    digests = {name: hashlib.sha256(contents).hexdigest() for name, contents in files.items()}
    return Job(
        variant.name,
        graph_to_yaml(variant.graph),
        variant.row_keys,
        {key: value for key, value in settings.items() if key != "distill_model"},
        plan.data.source,
        plan.splits,
        scoring_settings(settings, plan.settings),
        depends_on={"data": plan.data.digest, **digests, "fast_paths": str(is_fast()), **package_versions()},
        checkpoint=start.checkpoint,
        teacher=teacher,
        backbone=backbone,
        loaded_graph=graph_to_yaml(start.graph) if variant.is_loaded else "",
        packed_edits=user_code.pack(variant.edits),
        new_rows=variant.new_rows if start.checkpoint == plan.variants[0].start.checkpoint else {},
        new_levels=variant.new_levels,
    )


def _backbone_weights(plan: Plan, variant: Variant) -> bytes:
    """They are fetched once, here, and travel with each run."""
    if not (swap := pretrained.backbone_swap(variant.edits)):
        return b""
    starts.require_fair_backbone(variant.start, swap)
    edits = (
        pretrained.with_file([swap], plan.study.locate(swap.pretrained)) if isinstance(swap.pretrained, str) else [swap]
    )
    tensors = pretrained.tensors_of(edits, variant.graph.channels)
    return safetensors.torch.save({key: each.contiguous().clone() for key, each in tensors.items()}) if tensors else b""


def _teacher(plan: Plan, name: str | None) -> bytes:
    if not name:
        return b""
    teacher = starts.trainable(plan.study.locate(name))
    if not teacher.ckpt_path or teacher.task != plan.task:
        raise StudyError(f"distill_model must be a trained {plan.task} checkpoint, and {name} is not.")
    return Path(teacher.ckpt_path).read_bytes()


def _with_differences(plan: Plan, variant: Variant, own: dict[str, Any]) -> Variant:
    """Add to a variant's changes what its graph does not show."""
    start, baseline = variant.start, plan.variants[0].start
    model = {"model": {"before": baseline.name, "after": start.name}} if start.checkpoint != baseline.checkpoint else {}
    return replace(variant, changes={**variant.changes, "training": model | differences(own, plan.settings)})


def _as_text(device: object) -> str:
    return ",".join(map(str, device)) if isinstance(device, list) else "" if device is None else str(device)


@contextmanager
def _blaming(study: Study, *keys: str) -> Iterator[None]:
    try:
        yield
    except (YolograftError, OSError) as error:
        raise study.error(str(error), *keys) from None


def _data_notes(data: Inventory) -> list[str]:
    notes = [f"The data's test split is not used, because {path} does not exist." for path in data.missing_test[:1]]
    if count := len(data.warnings):
        notes.append(f"'yolograft check data=...' gives {count} warning(s). The first is: {data.warnings[0]}")
    home = Path(data.source) if Path(data.source).is_dir() else Path(data.source).parent
    # A report is passed on, so it names files from the data set's folder, and not from the root of this machine.
    return [note.replace(f"{home}{os.sep}", "") for note in notes] if home.name else notes


def _check(plan: Plan, variant: Variant, start: YOLO, imgsz: int) -> list[str]:
    """Refuse a variant that could not be trained or shipped, and return what is worth saying about any other."""
    if start.task != plan.task:
        raise StudyError(f"the task is {start.task}, and the model's is {plan.task}. Their scores cannot be compared.")
    if imgsz % (stride := networks.input_stride(start.model)):
        raise StudyError(f"the stride is {stride}, and imgsz must be a multiple of it, which {imgsz} is not.")
    faults = faults_in(start.model, variant.graph)
    for fault in faults:
        if fault.kind not in _TOLERATED_FAULTS:
            raise StudyError(fault.message)
    notes = [f"{variant.name}: {fault.message}" for fault in faults]
    if _loses_output(start):
        notes.append(
            f"{variant.name} cannot start with the checkpoint's output. Any new layers are first fitted to the old "
            "ones, but a short study may still underrate it."
        )
    elif start.report and variant.new_levels:
        notes.append(
            f"In {variant.name}, the new level has had far less training than the rest. A short study may underrate it."
        )
    return notes


def _loses_output(start: YOLO) -> bool:
    return start.report is not None and (start.report.change is None or start.report.change > _NOTABLE_CHANGE)
