"""Temporary files, in one folder under TMPDIR that goes when the process ends."""

import os
import tempfile
from functools import cache


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="cpcli-", ignore_cleanup_errors=True)


def scratch_file() -> str:
    descriptor, path = tempfile.mkstemp(dir=_folder().name)
    os.close(descriptor)
    return path


def remove_scratch() -> None:
    if _folder.cache_info().currsize:
        _folder().cleanup()
        _folder.cache_clear()
