"""A command's way to its models. Every call is audited first, and kept on the record."""

from __future__ import annotations

from functools import partial

from lakewright.core.progress import Progress
from lakewright.core.settings import Settings
from lakewright.engine.audit import Audit, sha256
from lakewright.engine.record import Record
from lakewright.models import choose_model
from lakewright.models.chat import Chat
from lakewright.models.protocol import Exchange, Model

ModelLike = str | Model | None


def open_chat(model: ModelLike, settings: Settings, record: Record, progress: Progress) -> Chat:
    if model is None or isinstance(model, str):
        model = choose_model(model, settings, progress)
    noting = partial(_note, settings, record)
    return Chat(model, settings.limits, record.usage, record.exchanges, progress, noting)


def _note(settings: Settings, record: Record, exchange: Exchange) -> None:
    prompt = "\n".join(map(str, exchange.messages))
    Audit(settings).note(
        "model",
        record.run_id,
        model=exchange.model,
        purpose=exchange.purpose,
        share=settings.share,
        characters=len(prompt),
        prompt_sha256=sha256(prompt.encode()),
    )
