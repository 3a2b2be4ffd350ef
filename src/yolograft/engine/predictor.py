"""What makes Ultralytics' predictors safe. One mixin serves every task."""

from yolograft.engine import seams
from yolograft.engine.mixins import Mixin


class SafePredictor(Mixin):
    def run_callbacks(self, event: str) -> None:
        """A tracker opens its own checkpoint in a callback, which with stream=True runs after `track` has returned."""
        with seams.in_charge():
            super().run_callbacks(event)
