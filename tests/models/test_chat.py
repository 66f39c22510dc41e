import pytest
from pydantic import BaseModel

from lakewright.core.settings import Limits
from lakewright.models.chat import Chat
from lakewright.models.protocol import Message
from tests.support.tools import Scripted, failure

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
