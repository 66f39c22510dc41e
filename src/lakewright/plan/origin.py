"""What tells a plan from another project's plan of the same name, and outlasts a move or a clone."""

from __future__ import annotations

import json
import os
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

from lakewright.connectors.state import Origin
from lakewright.context import Place
from lakewright.core import secrets
from lakewright.core.errors import LakewrightError
from lakewright.core.locations import locate
from lakewright.core.names import digest
from lakewright.core.settings import FILE_NAME, Settings
from lakewright.plan.plan import Plan


def origin_of(plan: Plan, settings: Settings) -> Origin | None:
    """A plan that is in no file goes by its name alone."""
    if plan.file is None:
        return None
    folder = plan.file.parent.resolve()
    saved = plan if folder == plan.folder.resolve() else plan.moved_to(folder)
    work = [
        step.model_dump(mode="json", exclude={"source", "destination", "options"})
        for step in plan.steps
    ]
    return Origin(
        folder=str(folder),
        project=_project(folder, settings),
        repository=_repository(folder),
        work=_digest([work, [_resolved(place, plan, settings) for place in _reads(plan)]]),
        sources=sorted({_digest(secrets.without(place.location)) for place in _reads(saved)}),
    )


def origin_of_copy(plan: Plan, settings: Settings) -> Origin:
    (place,) = _reads(plan)
    folder = plan.folder.resolve()
    return Origin(
        is_copy=True,
        folder=str(folder),
        project=_project(folder, settings),
        work=_digest([_resolved(place, plan, settings), place.table]),
        sources=[_digest([secrets.without(place.location), place.table])],
    )


def _reads(plan: Plan) -> list[Place]:
    return [place for step in plan.steps for place in step.reads()]


def _resolved(place: Place, plan: Plan, settings: Settings) -> str:
    try:
        return secrets.without(locate(place.location, plan.folder, settings).url)
    except LakewrightError:  # a variable that only the cluster has
        return secrets.without(place.location)


def _digest(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True), 12)


def _project(folder: Path, settings: Settings) -> str:
    """From a random id that is kept in the project, and so goes wherever that is copied."""
    root = settings.folder.resolve()
    if not ((root / FILE_NAME).exists() and folder.is_relative_to(root)):
        root = folder
    path = root / ".lakewright" / "project"
    if not (path.exists() or os.environ.get("LAKEWRIGHT_HOME")):
        with suppress(OSError):  # a read-only folder, or another run was first
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with path.open("x") as file:
                file.write(f"{uuid.uuid4()}\n")
    with suppress(OSError):
        return _digest([path.read_text().strip(), folder.relative_to(root).as_posix()])
    return ""


def _repository(folder: Path) -> str:
    """From the first commit, which a shallow clone lacks, and the folder's place in the repository."""
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return ""

    def git(*arguments: str) -> list[str]:
        command = ["git", "-C", str(folder), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split(
            "\n"
        )

    with suppress(OSError, subprocess.CalledProcessError):
        is_shallow, prefix, *_ = git("rev-parse", "--is-shallow-repository", "--show-prefix")
        if is_shallow == "false":
            return _digest(
                [git("rev-list", "--first-parent", "--max-parents=0", "HEAD")[0], prefix]
            )
    return ""
