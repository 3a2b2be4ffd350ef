"""What yolograft.YOLO adds to Ultralytics' validators. One mixin serves every task."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from yolograft.engine import seams
from yolograft.engine.data import audit, problems
from yolograft.engine.mixins import Mixin
from yolograft.engine.process import fonts, offline


class SafeValidator(Mixin):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with seams.in_charge(), offline.imports_offline(), ExitStack() as self._call:
            return super().__call__(*args, **kwargs)

    def init_metrics(self, model: Any) -> None:
        self._call.enter_context(fonts.charts_showing(model.names.values()))
        super().init_metrics(model)

    def get_dataloader(self, dataset_path: Any, *args: Any, **kwargs: Any) -> Any:
        loader = super().get_dataloader(dataset_path, *args, **kwargs)
        wants_a_score = not (self.args.save_json or self.args.save_txt or self.data.get(problems.SKIP_KEY))
        if wants_a_score and getattr(loader.dataset, "lacks_labels", False):
            problems.stop_on_faults([audit.no_labels(dataset_path, self.args.task, self.data)])
        return loader
