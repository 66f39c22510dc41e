"""Short forms of what a large model replies to `build`. They prove control flow, never accuracy."""

from pathlib import Path

import lakewright
from tests.support.tools import Scripted, use, write


def settings(text=""):
    """Retrieval goes by words, so that no model is loaded."""
    write("lakewright.toml", f"embeddings = false\n{text}")


def large(*replies):
    return Scripted(*replies, small=False)


def into(place, *tables, **more):
    """A write, for which the request's mention of the place is the evidence."""
    return {"place": place, "tables": list(tables), "because": place} | more


def roles(reads, *writes, **more):
    places = [reads] if isinstance(reads, str | dict) else reads
    listed = [{"place": place} if isinstance(place, str) else place for place in places]
    return use("assign_roles", reads=listed, writes=list(writes), **more)


def copies(*tables, but_not=()):
    return use("choose_tables", tables=list(tables or "*"), but_not=list(but_not))


def extract(id, source, **fields):
    return use("extract", id=id, source=source, **fields)


def sql(id, query, **fields):
    return use("sql", id=id, query=query, **fields)


def load(rows, destination, table=None, id="save", **fields):
    return use("load", id=id, inputs=[rows], destination=destination, table=table, **fields)


def edit(id, because=None, **changes):
    return use("edit_step", id=id, changes=changes, because=because or {})


def finish(*accounts):
    """For each requirement, a list of the steps that meet it, or the reason why none does."""
    entries = [
        {"requirement": number, "unmet" if isinstance(account, str) else "steps": account}
        for number, account in enumerate(accounts, 1)
    ]
    return use("finish", requirements=entries)


def copying(source, table, destination):
    """The replies for a plain copy to a file."""
    return [roles(source, into(destination)), [load(table, destination), finish()]]


def build(request, *replies, **options):
    """Build and run. Every reply must be asked for."""
    model = large(*replies)
    record = lakewright.build(request, model=model, **{"yes": True} | options)
    assert not model.replies
    return record


def results(model):
    """What the tools have said in the model's latest loop."""
    return [message.text for message in model.requests[-1].messages if message.role == "tool"]


def role_prompts(model):
    pairs = zip(model.requests, model.prompts, strict=True)
    return [prompt for request, prompt in pairs if request.tools[0].name == "assign_roles"]


def asked(record):
    """The codes of the questions that were answered."""
    return [turn.question.code for turn in record.conversation.turns if turn.question]


def files():
    """Every visible file in the folder, but for the settings."""
    found = (path for path in Path().rglob("*") if path.is_file())
    visible = (path for path in found if not any(part[0] == "." for part in path.parts))
    return {path.as_posix() for path in visible} - {"lakewright.toml"}
