"""The command that scores a model."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lakewright
from lakewright.cli import options as o


def evaluate(
    kind: Annotated[
        str, Argument(metavar="KIND", help="elt, stability, sql, notebooks or labels.")
    ],
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A folder with tasks.jsonl.")],
    sample: Annotated[
        int | None,
        Option(min=0, metavar="N", help="This many tasks; for labels, rows of each."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Which sample.")] = 0,
    planner: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A planner, or plain. Give several to compare them."),
    ] = None,
    setting: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="default, plain, or for elt also examples, asked or unasked."),
    ] = None,
    unanswerable: Annotated[
        int | None,
        Option(
            min=0, metavar="N", help="This many such questions too; by default a fifth of --sample."
        ),
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="N", help="Tries at each question, or builds.")
    ] = None,
    rounds: Annotated[
        list[int] | None, Option(min=1, metavar="M", help="Give several for a grid.")
    ] = None,
    iterations: Annotated[list[int] | None, Option(min=1, metavar="N", help="The same.")] = None,
    spread: Annotated[
        list[str] | None, Option(metavar="URL", help="An empty database to deal tables into.")
    ] = None,
    judge: Annotated[
        str | None, Option(metavar="NAME", help="The model that judges, and labels failures.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write JSON, a table and a plot.")
    ] = None,
    journal: Annotated[
        Path | None, Option(metavar="FILE", help="Keep each score here, and resume from it.")
    ] = None,
    model: o.Model = None,
    as_json: o.Json = False,
) -> None:
    """Score a model on tasks that have gold answers."""
    with o.terminal(as_json) as terminal:
        record = lakewright.evaluate(
            kind,
            folder,
            sample=sample,
            seed=seed,
            planners=o.listed(planner),
            settings=o.listed(setting),
            unanswerable=unanswerable,
            repeats=repeats,
            rounds=rounds or (),
            iterations=iterations or (),
            spread=spread or (),
            judge=judge,
            out=out,
            journal=journal,
            model=model,
            progress=terminal.progress,
        )
        terminal.show(record)
