"""The Python API, which the command line also calls. Each function returns a ``Record``, or raises
a ``LakewrightError`` whose ``record`` says how far it got."""

from lakewright.api.building import build
from lakewright.api.looking import peek, runs
from lakewright.api.plans import check, compile, copy, run

__all__ = ["build", "check", "compile", "copy", "peek", "run", "runs"]
