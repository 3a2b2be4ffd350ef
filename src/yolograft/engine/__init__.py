"""Everything that touches Ultralytics."""

from yolograft import threads  # first, because it reads a variable that Ultralytics sets

# isort: split
# This installs the hooks, which import the modules here. It has to come before any of them is half imported.
import ultralytics.nn.tasks  # noqa: F401

threads.forget_ultralytics_default()
