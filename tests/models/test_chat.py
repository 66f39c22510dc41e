import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from lakewright.core.errors import ModelError
from lakewright.core.settings import Limits
from lakewright.judging.judge import Judge
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message
from tests.support.tools import Responding, Scripted, failure

ASK = [Message("user", "How many?")]


class Answer(BaseModel):
    n: int


@pytest.mark.parametrize(
    "reply",
    [
        '{"n": 3}',
        'Here {you} go:\n```json\n{"n": 3}\n```',
        '<think>{"n": 1}?</think>\n{"n": 3} Done.',
    ],
)
def test_a_wrapped_reply_needs_no_second_call(reply):
    assert Chat(Scripted(reply)).typed("test", ASK, Answer).n == 3


def test_a_bad_reply_is_sent_back_a_bounded_number_of_times():
    model = Scripted({"n": "many"}, {"n": 2})
    assert Chat(model).typed("test", ASK, Answer).n == 2
    assert "valid integer" in model.prompts[1]
    chat = Chat(Scripted(*["no"] * 9))
    assert (failure(chat.typed, "test", ASK, Answer).code, chat.usage.model_calls) == (
        "bad_reply",
        3,
    )


@pytest.mark.parametrize("limit", [{"model_calls": 2}, {"model_tokens": 30}])
def test_limits_stop_further_calls(limit):
    chat = Chat(Scripted("a", "b", "c"), Limits(**limit))
    chat.texts("one", ASK), chat.texts("two", ASK)
    assert next(iter(limit)) in failure(chat.texts, "three", ASK).message
    assert [exchange.replies for exchange in chat.exchanges] == [["a"], ["b"]]


def test_calls_side_by_side_count_once_against_the_time_limit():
    together = threading.Barrier(20)

    def slow(prompt):
        together.wait(30)
        time.sleep(0.25)
        return "a"

    chat = Chat(Responding(slow), Limits(model_seconds=4))
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: chat.texts("test", ASK), range(20)))
    assert Chat(Scripted("b"), chat.limits, chat.usage, chat.exchanges).texts("next", ASK) == ["b"]
    late = Chat(Scripted("c"), Limits(model_seconds=0.2), chat.usage)
    assert "model_seconds" in failure(late.texts, "last", ASK).message


def test_rows_that_a_model_declines_do_not_stop_the_others():
    def answer(prompt):
        if "row 29" in prompt:
            raise ModelError("bad_reply", "It declined to answer.")
        return {str(number): {"n": 1} for number in range(1, 26)}

    judge = Judge("step", "Count.", {"n": "integer"}, Chat(Responding(answer)), None)
    batches = judge.all([f"row {n}" for n in range(30)], threading.Event(), None)
    assert sum(map(len, batches)) == 25
