"""Everything that touches Ultralytics."""

import yolograft.threads  # noqa: F401  (it reads a variable that Ultralytics overwrites)

# isort: split
# This installs the hooks, which import the modules here. It has to come before any of them is half imported.
import ultralytics.nn.tasks  # noqa: F401
