"""Starting Arrow for a command that handles no DataFrame.

Arrow imports pandas just to see whether a list is a Series, and numpy starts a thread for each core.
Together that costs more than a small copy does.
"""

from __future__ import annotations

import os
import sys
from functools import cache


class _HidesPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def import_arrow_lightly() -> None:
    """For the whole process, so only a command may do it."""
    threads = os.environ.get("OPENBLAS_NUM_THREADS")
    os.environ["OPENBLAS_NUM_THREADS"] = threads or "1"
    import pyarrow as pa

    if not threads:
        del os.environ["OPENBLAS_NUM_THREADS"]
    sys.meta_path.insert(0, hiding := _HidesPandas())
    try:
        pa.array([0])  # it looks just once, unless it is asked for a frame
    finally:
        sys.meta_path.remove(hiding)


@cache
def allow_nanoseconds() -> None:
    """Arrow gives such a value to Python only through pandas."""
    import pyarrow as pa

    pa.array([0]).to_pandas()
