"""Checking the data before a run. These mixins go in front of each task's trainer and validator."""

from __future__ import annotations

from typing import Any

from yolograft.engine import seams
from yolograft.engine.data import audit, problems
from yolograft.engine.data.survey import SKIP_KEY
from yolograft.engine.mixins import Mixin
from yolograft.errors import YolograftError


class DataCheckingTrainer(Mixin):
    def get_dataset(self) -> Any:
        try:
            data = super().get_dataset()
        except RuntimeError as error:
            if isinstance(error.__cause__, YolograftError):
                raise error.__cause__ from None
            raise
        if _reads_stock_labels(self) and isinstance(self.args.data, str):
            self._check(data)
        return data

    def _check(self, data: dict[str, Any]) -> None:
        task, splits = self.args.task, dict.fromkeys(["train", self.args.split])
        audit.require_keys(data, task, self.args.data)
        if task == "classify" and (data["train"].parent / ".ndjson.yaml").is_file():
            return  # its folders are numbered, not named
        if task == "classify":
            self.args.data = str(data["train"].parent)  # so that the run resumes from any folder
        surveys = {
            each: audit.survey_split(data, each, task, self.args.single_cls, self.args.fraction) for each in splits
        }
        across = audit.across_splits(surveys, data, task, list(splits) if self.args.val else ["train"])
        problems.stop_on_faults([*(each for result in surveys.values() for each in result.problems), *across])
        problems.warn(across)  # each data set warns of its own files as it is made


class DataCheckingValidator(Mixin):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with seams.in_charge():
            return super().__call__(*args, **kwargs)

    def get_dataloader(self, dataset_path: Any, *args: Any, **kwargs: Any) -> Any:
        loader = super().get_dataloader(dataset_path, *args, **kwargs)
        wants_a_score = not (self.args.save_json or self.args.save_txt or self.data.get(SKIP_KEY))
        labels = getattr(loader.dataset, "labels", None) if self.args.task != "depth" else None
        if wants_a_score and labels and not any(len(label["cls"]) or "mask_file" in label for label in labels):
            problems.stop_on_faults([audit.no_labels(dataset_path, self.args.task, self.data)])
        return loader


def _reads_stock_labels(trainer: Any) -> bool:
    return str(type(trainer).build_dataset.__module__).startswith("ultralytics.")
