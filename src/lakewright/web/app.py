"""The frame around the pages."""

from __future__ import annotations

import hmac

import streamlit as st

from lakewright.core.names import digest
from lakewright.engine.job import as_failure
from lakewright.web import state, text
from lakewright.web.launch import started
from lakewright.web.pages import ask, build, notebook, runs, sources

_PAGES = {"Ask": ask, "Build": build, "Notebook": notebook, "Sources": sources, "Runs": runs}
_SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} 32" width="{0}" height="32">{1}</svg>'
)
_WAVES = (
    '<rect width="32" height="32" rx="7" fill="#0f766e"/><path fill="none" stroke="#fff" stroke-width="2.5" '
    'stroke-linecap="round" d="M6 12q5-5 10 0t10 0M6 20q5-5 10 0t10 0"/>'
)
_NAME = '<text x="40" y="23" font-family="sans-serif" font-size="19" font-weight="600">Lakewright</text>'


def main() -> None:
    # A page with one of Streamlit's icons would have the browser fetch it from Google.
    st.set_page_config("Lakewright", _SVG.format(32, _WAVES), layout="wide")
    st.logo(_SVG.format(170, _WAVES + _NAME))
    pages = [st.Page(page.show, title=name, url_path=name.lower()) for name, page in _PAGES.items()]
    page = st.navigation(pages, position="top" if (is_open := _may_enter()) else "hidden")
    if not is_open:
        return
    st.html("<style>.stMainBlockContainer { padding-top: 4.5rem; max-width: 1250px }</style>")
    try:
        page.run()
    except Exception as error:
        text.error(as_failure(error).message)
    st.divider()
    model = state.model_name()
    text.quiet(f"Model: {model} · Sources: {', '.join(map(state.label, state.sources()))}")


def _may_enter() -> bool:
    """By the token in the address or in the form, or by the cookie that either has left."""
    token = str(started.token)
    cookie, proof = f"lakewright-{st.get_option('server.port')}", digest(f"cookie {token}", 64)

    def matches(given: str | None, wanted: str) -> bool:
        return hmac.compare_digest((given or "").encode(), wanted.encode())

    if matches(st.context.cookies.get(cookie), proof):
        st.query_params.pop("token", None)
        return True
    if matches(st.query_params.pop("token", None), token):
        st.session_state["admitted"] = True
    if not st.session_state.get("admitted"):
        st.title("Lakewright")
        given = st.text_input("Token", type="password", help="`lakewright ui` printed it.")
        if not matches(given, token):
            if given:
                st.error("That is not the token.")
            return False
        st.session_state["admitted"] = True
        st.rerun()
    script = f"<script>document.cookie = '{cookie}={proof}; path=/; SameSite=Strict'</script>"
    st.html(script, unsafe_allow_javascript=True)
    return True
