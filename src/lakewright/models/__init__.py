"""Language models: the embedded one, and hosted ones by name."""

from __future__ import annotations

import os

from lakewright.core.errors import missing_extra
from lakewright.core.progress import Progress, silent
from lakewright.core.settings import Settings
from lakewright.models.protocol import Model
from lakewright.models.providers import missing_package, unknown_model


def model_name(name: str | None, settings: Settings) -> str:
    return name or os.environ.get("LAKEWRIGHT_MODEL") or settings.model or "local"


def choose_model(name: str | None, settings: Settings, progress: Progress) -> Model:
    """A hosted model is used only when named: a key in the environment is no consent."""
    name = model_name(name, settings)
    provider, _, rest = name.partition(":")
    limits = settings.limits
    if provider == "local":
        from lakewright.models.embedded import Embedded

        model = Embedded(rest, progress)
        model.context_tokens = limits.context_tokens or model.context_tokens
        model.reply_tokens = limits.reply_tokens or model.reply_tokens
        return model
    if not rest:
        raise unknown_model(name)
    try:
        from lakewright.models.hosted import Hosted

        return Hosted(provider, rest, limits, progress)
    except ImportError:
        raise missing_package(name) from None


def embed_query(text: str, settings: Settings) -> list[float]:
    """A vector to compare with stored ones, from the model that made those."""
    if not settings.vector_model:
        from lakewright.models.embeddings import embed

        return list(map(float, embed([text], silent)[0]))
    try:
        from lakewright.models.hosted import embed_hosted
    except ImportError:
        raise missing_extra(settings.vector_model.partition(":")[0], "vector_model") from None
    return embed_hosted(settings.vector_model, text)
