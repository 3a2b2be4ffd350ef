"""Writing a file so that a failure leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from yolograft.errors import WriteError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path beside `path`, and move it into place once the block has finished."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut can leave the new name on an empty file
        partial.replace(path)
    except OSError as error:
        raise WriteError(f"{path} cannot be written: {error.strerror or error}. It is left as it was.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_whole(path: Path, contents: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(contents)


def remove_partial_files(folder: Path) -> None:
    """Delete what killed processes were writing in `folder`."""
    for partial in folder.glob(".*.part"):
        partial.unlink()
