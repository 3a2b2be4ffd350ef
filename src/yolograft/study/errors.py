"""The error of a study that cannot be read, planned or run."""

import errno

from yolograft.errors import YolograftError


class StudyError(YolograftError, ValueError):
    """Its message names the file and line where there is one, and the fix."""


def is_from_full_disk(error: BaseException | None) -> bool:
    if error is None:
        return False
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or is_from_full_disk(error.__context__)
