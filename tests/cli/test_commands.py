import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.building import finish, into, load, roles, settings
from tests.support.tools import cli, cli_json, write
from tests.support.web import chat_completion, serve

KEYS = {
    "version",
    "status",
    "run_id",
    "plan",
    "questions",
    "warnings",
    "error",
    "result",
    "steps",
    "usage",
}


def copier(request):
    """A stand-in for a model, which copies customers.csv to the last file that was named."""
    body = request.body.decode()
    named = [name for name in ("out.csv", "better.csv") if name in body][-1:]
    if "assign_roles" in body:
        return chat_completion(roles("customers.csv", *map(into, named)))
    return chat_completion([load("customers", *named), finish()])


@pytest.fixture
def model(shop, monkeypatch):
    settings()
    with serve(copier) as (address, _):
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        monkeypatch.setenv("LAKEWRIGHT_MODEL", "openai:scripted")
        yield


@pytest.mark.parametrize(
    ("arguments", "exit_code", "status"),
    [
        (["run", "shop.yaml"], 0, "succeeded"),
        (["build", "copy customers.csv to out.csv"], 0, "planned"),
        (["copy", "customers.csv", "orders.jsonl"], 1, "failed"),
        (["run", "--frobnicate"], 2, "failed"),
        (["run", "shop.yaml", "--param", "status"], 2, "failed"),
        (["build", "copy customers.csv", "--yes"], 3, "needs_input"),
        (["check", "customers.csv"], 4, "refused"),
    ],
)
def test_json_is_one_object_and_the_exit_code_matches(model, arguments, exit_code, status):
    code, output = cli_json(*arguments)
    assert (code, output["status"]) == (exit_code, status) and output.keys() >= KEYS
    for notice in filter(None, [output["error"], *output["questions"]]):
        assert notice.keys() == {"code", "step", "message"}
    assert (output["error"] is None) == (exit_code in (0, 3))


def test_json_keeps_every_digit_and_honours_max_rows():
    write("t.csv", "n,price,day\n9007199254740993,1.10,2025-01-31\n2,2.00,2025-02-01\n")
    result = cli_json("copy", "t.csv", "out.parquet", "--max-rows", 1)[1]["result"]
    assert result == {
        "columns": ["n", "price", "day"],
        "types": ["int64", "decimal(18,2)", "date"],
        "rows": [["9007199254740993", "1.10", "2025-01-31"]],
        "row_count": 2,
        "truncated": True,
    }


def test_data_is_shown_as_text_and_errors_without_a_traceback():
    shown = cli("peek", write("t.csv", "v\n[red]x[/]\n\x1b[2J\n")).stdout
    assert "[red]x[/]" in shown and "\x1b" not in shown
    done = cli("peek", write("bad.parquet", "not parquet"))
    assert (
        done.returncode,
        done.stderr.count("error: bad.parquet"),
        "Traceback" in done.stderr,
    ) == (1, 1, False)


def test_a_conversation_at_a_terminal(model):
    ours, theirs = pty.openpty()
    os.write(ours, b"out.csv\ncall it better.csv\nyes\n")
    command = [sys.executable, "-m", "lakewright", "build", "copy customers.csv"]
    done = subprocess.run(command, stdin=theirs, capture_output=True, text=True, timeout=120)
    os.close(ours), os.close(theirs)
    assert "Where should the result go?" in done.stdout and done.stdout.count("Run it?") == 2
    assert Path("better.csv").exists() and not Path("out.csv").exists()


def test_help_imports_nothing_heavy():
    script = (
        "import sys, lakewright.cli.main; print(*sorted({'pyarrow', 'duckdb', 'pydantic'} & "
        "set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
