"""`yolograft enable` and `disable`: a .pth file that imports yolograft whenever this environment's Python starts."""

import site
import sysconfig
from pathlib import Path

from yolograft.errors import YolograftError

FILE_NAME = "yolograft-enable.pth"
# It stays silent once yolograft is uninstalled. Python reads .pth files in order, so an editable install comes first.
_LINE = "import importlib.util; importlib.util.find_spec('yolograft') and __import__('yolograft')\n"


def enable(words: list[str]) -> int:
    _refuse_arguments(words)
    for file in _places():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(_LINE, encoding="ascii")
        except PermissionError:
            continue
        print(f"Enabled: `yolo` and `from ultralytics import YOLO` now know yolograft's models. Wrote {file}")
        return 0
    raise YolograftError(f"{_places()[0].parent} is read-only. Use a virtual environment, or 'import yolograft' first.")


def disable(words: list[str]) -> int:
    _refuse_arguments(words)
    found = [file for file in _places() if file.exists()]
    for file in found:
        file.unlink()
        print(f"Disabled. Removed {file}")
    if not found:
        print("yolograft was not enabled in this environment.")
    return 0


def _places() -> list[Path]:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [Path(folder, FILE_NAME) for folder in [sysconfig.get_path("purelib"), *user]]


def _refuse_arguments(words: list[str]) -> None:
    if words:
        raise YolograftError(f"enable and disable take no arguments, and got {' '.join(words)}.")
