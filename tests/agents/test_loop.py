"""The loop's own behaviour, whatever its tools."""

import pytest
from pydantic import BaseModel

from lakewright.agents.briefing import Briefing
from lakewright.agents.conversation import question
from lakewright.agents.loop import Finished, Loop, Observation, tool
from lakewright.core.errors import LakewrightError
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message
from tests.support.building import large, results
from tests.support.tools import failure, use

DONE = use("done", n=7)


class Number(BaseModel):
    """Takes a number."""

    n: int


def refuse(asked):
    raise LakewrightError("refused", f"Not {asked.n}.")


def ask(asked):
    raise question("which", "Which?")


def run(model, share="samples", **limits):
    tools = [
        tool("say", Number, lambda asked: Observation("x" * asked.n)),
        tool("look", Number, lambda asked: Observation("news", needs_a_look=True)),
        tool("refuse", Number, refuse),
        tool("ask", Number, ask),
        tool("done", Number, lambda asked: Finished(asked.n), finishes=True),
    ]
    return Loop(Chat(model), Briefing(share), tools, **limits).run("test", [Message("user", "Go.")])


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("I would rather talk.", "Reply only by calling tools: say, look"),
        (use("sya", n=1), "There is no tool 'sya'"),
        (use("say", n="many"), "valid integer"),
        ({"tool": "say", "arguments": "{n: 1"}, "not a valid JSON object"),
        (use("refuse", n=1), "Failed. Not 1."),
        ([use("look", n=1), use("done", n=1)], "Not done"),
        ([use("refuse", n=1), use("done", n=1)], "Not done"),
    ],
)
def test_a_reply_that_cannot_end_the_work_is_answered_and_the_loop_goes_on(reply, told):
    model = large(reply, DONE)
    assert run(model) == 7 and told in model.requests[1].messages[-1].text


def test_calls_run_in_order_and_one_reply_can_finish():
    model = large([use("say", n=1), use("say", n=2)], [use("say", n=3), DONE])
    assert (run(model), results(model)) == (7, ["x", "xx"])


def test_a_question_ends_the_loop_at_once():
    assert failure(run, large([use("ask", n=1), DONE])).code == "which"


def test_failures_in_a_row_end_with_the_last_and_a_success_starts_the_count_again():
    refusals = [use("refuse", n=n) for n in range(4)]
    assert failure(run, large(*refusals, DONE)).message == "Not 3."
    assert run(large(*refusals[:3], use("say", n=1), *refusals[:3], DONE)) == 7


@pytest.mark.parametrize(
    "replies", [[use("say", n=1)] * 6, [use("refuse", n=1), use("say", n=1), *["Hm."] * 4]]
)
def test_a_model_that_never_finishes_is_not_blamed_for_an_error_that_it_mended(replies):
    error = failure(run, large(*replies), most_turns=6)
    assert (error.code, "did not finish" in error.message) == ("bad_reply", True)


def test_an_error_that_may_quote_a_cell_is_withheld_under_share_schema():
    model = large(use("refuse", n=4242), DONE)
    run(model, share="schema")
    assert "4242" not in results(model)[0] and "(refused)" in results(model)[0]


def test_the_oldest_results_make_room_and_every_call_keeps_its_answer():
    model = large(*[use("say", n=9000)] * 5, DONE)
    model.context_tokens = 10_000
    run(model)
    assert [text.startswith("(Left out") for text in results(model)] == [True] * 3 + [False] * 2
    assert max(map(len, model.prompts)) < 27_000 and model.prompts[-1].startswith("Go.")
