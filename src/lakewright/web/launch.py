"""Starting the app, and who may open it."""

from __future__ import annotations

import ipaddress
import socket
from dataclasses import dataclass, field, replace
from pathlib import Path
from secrets import token_urlsafe

from lakewright.core import secrets
from lakewright.core.errors import UsageError
from lakewright.core.settings import load_settings

_SHORTEST_TOKEN = 12
_OPTIONS = {
    "server.headless": True,
    "server.fileWatcherType": "none",
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "minimal",
    "client.showErrorLinks": "false",
    "client.showErrorDetails": "none",
    "logger.hideWelcomeMessage": True,
    "runner.magicEnabled": False,
    "theme.base": "light",
    "theme.primaryColor": "#0f766e",
    "theme.baseFontSize": 15,
}


@dataclass
class Launch:
    sources: list[str] = field(default_factory=list)
    model: str | None = None
    share: str | None = None
    env: str | None = None
    token: str | None = field(default=None, repr=False)


started = Launch()  # the app's script runs in this same process, and reads it here


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def launch(how: Launch, host: str, port: int) -> None:
    if how.token and not is_loopback(host) and len(how.token) < _SHORTEST_TOKEN:
        raise UsageError(
            "token_needed",
            f"On {host}, others could guess so short a token. Make LAKEWRIGHT_UI_TOKEN, or --token, "
            f"at least {_SHORTEST_TOKEN} characters, or leave it out to have one made.",
        )
    address = f"http://{host}:{port}"
    if not how.token:  # other accounts on this machine can reach loopback too
        how = replace(how, token=token_urlsafe(24))
        address += f"/?token={how.token}"
    load_settings(env=how.env).sharing(how.share)
    try:
        socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError as error:
        raise UsageError(
            "bad_address",
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.",
        ) from None
    from streamlit import net_util
    from streamlit.web import bootstrap

    # To judge a request from another origin, Streamlit would ask a web service for our address.
    vars(net_util).update(get_external_ip=lambda: None, get_internal_ip=lambda: None)
    vars(started).update(vars(how), sources=list(map(secrets.lift_url, how.sources)))
    options = _OPTIONS | {"server.address": host, "server.port": port}
    print(f"Lakewright is at {address}\nCtrl-C stops it.", flush=True)
    bootstrap.load_config_options(options)
    bootstrap.run(str(Path(__file__).with_name("script") / "main.py"), False, [], options)
