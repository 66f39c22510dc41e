"""What one visitor has chosen so far."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any, TypeVar

import streamlit as st

from lakewright import models
from lakewright.core.locations import is_remote
from lakewright.core.secrets import redact
from lakewright.core.settings import Settings, load_settings
from lakewright.web import example
from lakewright.web.launch import started

T = TypeVar("T")
PAGE_ROWS = 1000


def kept(name: str, default: T) -> T:
    value: T = st.session_state.setdefault(name, default)
    return value


def settings() -> Settings:
    return load_settings(env=started.env).sharing(started.share)


def model_name() -> str:
    return models.model_name(started.model, settings())


def options() -> dict[str, Any]:
    """What every command takes."""
    return {"model": started.model, "share": started.share, "env": started.env, "max_rows": 20}


def sources() -> list[str]:
    if "sources" not in st.session_state:
        named = started.sources or [f"conn:{name}" for name in settings().connections]
        st.session_state["sources"] = [*named] or example.files(settings())
    return kept("sources", [])


def is_example() -> bool:
    return bool(sources()) and all(example.is_own(source, settings()) for source in sources())


def label(source: str) -> str:
    return (
        redact(source) if is_remote(source) or source.startswith("conn:") else PurePath(source).name
    )
