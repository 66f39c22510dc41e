"""Short forms of what planners reply."""

import pytest

from tests.support.tools import use, write


def call(id, tool, *inputs, **args):
    return {"id": id, "tool": tool, "inputs": list(inputs), "args": args}


def sql(query, id="answer"):
    return call(id, "nl2sql", query=query)


def steps(*calls, **more):
    """A tree planner's whole plan."""
    return use("plan", steps=list(calls), **more)


def move(step, final=True):
    """A turn of the iterative planner."""
    return [use("run_step", **step), finish(step["id"])] if final else use("run_step", **step)


def finish(answer="answer", **more):
    return use("finish", answer=answer, **more)


def in_words(*calls):
    """A cascade's outline."""
    intents = [{"id": c["id"], "tool": c["tool"], "intent": f"Do {c['id']}."} for c in calls]
    return use("outline", steps=intents)


def bound(step):
    return use("bind", inputs=step["inputs"], args=step["args"])


def refined(*calls):
    return use("refine", steps=list(calls))


@pytest.fixture(autouse=True)
def by_words():
    """Retrieval needs no model, so that these tests load none."""
    write("lakewright.toml", "embeddings = false\n")


@pytest.fixture
def jobs():
    cities = ["Oakland", "San Jose", "Denver", "Oakland", "Austin"]
    lines = (
        f"{n},{title},{city},{n * 10}"
        for n, (title, city) in enumerate(
            zip(["cook", "nurse", "baker", "driver", "waiter"], cities, strict=True), 1
        )
    )
    return write("jobs.csv", "job_id,title,city,wage\n" + "\n".join(lines))
