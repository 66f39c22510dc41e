"""The commands and examples in the docs work as shown, in a copy of examples/shop."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lakewright
from lakewright.agents.ask.notes import notes_beside
from lakewright.agents.build.spec_file import read_spec
from lakewright.cli.main import app
from lakewright.core.settings import load_settings
from lakewright.operators import operator, operator_names
from lakewright.operators.step import Step
from tests.support.tools import ROOT, cli, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(language):
    for page in PAGES:
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M):
            if not (page.stem == "README" and "lakewright build" in block):  # see test_embedded
                yield pytest.param(block, id=page.stem)


@pytest.mark.parametrize("block", list(examples("console")))
def test_commands(shop, block):
    for line in block.splitlines():
        prompt, program, *arguments = shlex.split(line)
        done = cli(*arguments)
        assert (prompt, program, done.returncode) == ("$", "lakewright", 0), done.stderr


@pytest.mark.parametrize("block", list(examples("python")))
def test_python(shop, block):
    exec(block, {})
    assert lakewright.runs("last").status == "succeeded"


@pytest.mark.parametrize("block", list(examples("yaml")))
def test_plans_and_specifications(shop, block):
    path = Path(write("example.yaml", block))
    if block.startswith("version"):
        assert lakewright.run(path).result.rows
    elif "glossary" in block:
        assert notes_beside(path.rename("t.docs.yaml").with_name("t.csv")).examples
    else:
        assert read_spec(path, Path.cwd()).targets


@pytest.mark.parametrize("block", list(examples("cron")))
def test_a_cron_line_goes_on_from_the_cursor_with_an_empty_home_each_time(shop, block, tmp_path):
    command, loaded = block.split(maxsplit=5)[5].replace("/srv/shop", str(tmp_path)), []
    for night in ("first", "second"):
        bare = {"PATH": str(Path(sys.executable).parent), "HOME": str(tmp_path / night)}
        subprocess.run(["/bin/sh", "-c", command], env=bare, check=True)
        shutil.rmtree(".lakewright")
        loaded.append(json.loads(Path("last-run.json").read_text())["published"][0]["row_count"])
    assert loaded[0] > loaded[1] == 0


@pytest.mark.parametrize("block", list(examples("yml")))
def test_plans_that_need_servers_pass_the_checker(block):
    names = set(re.findall(r"conn:(\w+)", block))
    write(
        "lakewright.toml",
        "".join(f'[connections.{n}]\nurl = "postgresql://127.0.0.1:9/{n}"\n' for n in names),
    )
    assert not lakewright.check(write("example.yaml", block)).warnings


def test_the_settings_shown_are_the_defaults():
    defaults = load_settings()
    (block,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/commands.md").read_text(), re.S)
    write("lakewright.toml", block)
    shown = load_settings(env="test")
    assert (shown.limits, shown.records) == (defaults.limits, defaults.records)


def test_every_command_and_operator_is_documented():
    commands, plans = ((ROOT / f"docs/{name}.md").read_text() for name in ("commands", "plans"))
    for command in app.registered_commands:
        assert f"| `lakewright {command.name or command.callback.__name__}" in commands
    for name in operator_names():
        (row,) = re.findall(rf"^\| `{name}` \|.*", plans, re.M)
        assert all(
            f"`{key.rstrip('_')}`" in row
            for key in operator(name).model_fields.keys() - Step.model_fields.keys()
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
