"""Plans on disk."""

from __future__ import annotations

from pathlib import Path

from lakewright.core import disk
from lakewright.core.errors import LakewrightError, PlanRefused
from lakewright.core.yaml import read_yaml, to_yaml
from lakewright.plan.plan import Plan


def load_plan(path: Path) -> Plan:
    try:
        data = read_yaml(path)
    except LakewrightError as error:
        if error.code == "missing_file":
            raise
        raise PlanRefused([error.notice]) from None
    plan = Plan.from_dict(data, path.absolute().parent, path.stem)
    plan.file = path.absolute()
    return plan


def save_plan(plan: Plan, path: Path) -> None:
    """Write the plan so that its relative paths still lead to the same files."""
    path.parent.mkdir(parents=True, exist_ok=True)
    disk.write_text(path, to_yaml(plan.moved_to(path.absolute().parent).to_dict()))
