"""Options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lakewright.core.errors import UsageError
from lakewright.core.text import read_text

if TYPE_CHECKING:
    from lakewright.cli.terminal import Terminal

PlanFile = Annotated[Path, Argument(metavar="PLAN", help="A plan's YAML file.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object; progress goes to stderr.")]
MaxRows = Annotated[int | None, Option(min=0, metavar="N", help="Show at most this many rows.")]
Env = Annotated[str | None, Option(metavar="NAME", help="Use this environment's connections.")]
Params = Annotated[list[str] | None, Option(metavar="K=V", help="Set one of the plan's params.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Allow changing a table or file that another plan made.")
]
Unconfined = Annotated[
    bool,
    Option("--allow-unconfined", help="Run Python with your own rights where there is no sandbox."),
]
Verify = Annotated[
    str, Option(metavar="totals|full", help="With full, read back and compare every value.")
]
MoreSources = Annotated[list[str] | None, Argument(hidden=True)]  # as in --source *.csv
Answers = Annotated[
    list[str] | None, Option(metavar="TEXT", help="Your next turn in the conversation.")
]
Save = Annotated[Path | None, Option(metavar="PLAN", help="Save the plan to this file.")]
Picture = Annotated[
    Path | None, Option("--chart", metavar="X.png|X.svg|X.html", help="Save the result as a chart.")
]
Continue = Annotated[
    str | None, Option("--continue", metavar="RUN_ID", help="Take up a conversation.")
]
Model = Annotated[str | None, Option(metavar="NAME", help="local (the default), or PROVIDER:NAME.")]
Share = Annotated[
    str | None, Option(metavar="samples|schema", help="With schema, no value reaches the model.")
]
Table = Annotated[
    str | None, Option(metavar="T", help="The table, collection, sheet or split to read.")
]
ReadOptions = Annotated[
    list[str] | None,
    Option(
        "--option", metavar="K=V", help="An option for reading the source, such as date_order=dmy."
    ),
]


def terminal(as_json: bool, max_rows: int | None = None) -> Terminal:
    from lakewright.cli.terminal import Terminal

    return Terminal(as_json, max_rows)


def sources(flagged: list[str] | None, more: list[str] | None) -> list[str]:
    if more and not flagged:
        raise UsageError(
            "usage", f"'{more[0]}' is one argument too many. Put quotes around the text."
        )
    return [*(flagged or []), *(more or [])]


def listed(items: list[str] | None) -> list[str]:
    """Of an option that may be repeated, or hold several names with commas between."""
    return [name.strip() for names in items or [] for name in names.split(",")]


def pairs(items: list[str] | None, flag: str) -> dict[str, str]:
    for item in items or []:
        if "=" not in item:
            raise UsageError("usage", f"Write {flag} as NAME=VALUE, not '{item}'.")
    return dict(item.split("=", 1) for item in items or [])


def connector_options(items: list[str] | None, flag: str = "--option") -> dict[str, Any]:
    """A dot nests, as in headers.Accept=text/csv."""
    options: dict[str, Any] = {}
    for key, value in pairs(items, flag).items():
        group, dot, inner = key.partition(".")
        if dot and not isinstance(options.setdefault(group, {}), dict):
            raise UsageError("usage", f"{flag} sets both '{group}' and '{key}'. Remove one.")
        (options[group] if dot else options)[inner or key] = value
    if isinstance(options.get("text"), str):
        options["text"] = options["text"].split(",")
    if options.get("separator") in ("\\t", "tab"):
        options["separator"] = "\t"
    return options


def text_or_file(request: str) -> str:
    """A long request may be given as @FILE."""
    if not request.startswith("@"):
        return request
    return read_text(Path(request[1:]))
