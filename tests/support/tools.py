"""Small things that many tests do."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakewright
from lakewright.models.protocol import Reply, ToolCall

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the public data sets are not here")


def plan(*steps, **top):
    return {"version": 1, "name": "test", "steps": list(steps), **top}


def step(id, op, *inputs, **fields):
    return {"id": id, "op": op, "inputs": list(inputs), **fields}


def parquet(name, columns):
    pq.write_table(pa.table(columns), name)
    return name


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def repository(folder, files):
    """Commit these files, in a new repository if need be."""
    for path, text in files.items():
        write(f"{folder}/{path}", text)
    for command in (["init"], ["add", "."], ["commit", "-m", "files"]):
        git(folder, *command)
    return folder


def rows(table):
    """A record's or a table's rows as tuples."""
    table = table.to_arrow() if hasattr(table, "to_arrow") else table
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def failure(call, *arguments, **options):
    with pytest.raises(lakewright.LakewrightError) as caught:
        call(*arguments, **options)
    return caught.value


def codes(record):
    return {warning.code for warning in record.warnings}


def cli(*arguments, **options):
    command = [sys.executable, "-m", "lakewright", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )


def cli_json(*arguments):
    done = cli(*arguments, "--json")
    return done.returncode, json.loads(done.stdout, parse_constant=pytest.fail)


def use(name, /, **arguments):
    """A scripted reply that calls a tool. A list of them makes several calls in one reply."""
    return {"tool": name, "arguments": arguments}


def _as_reply(scripted, request):
    """A list stands for several calls if tools are offered, and else for several varied replies."""
    parts = scripted if isinstance(scripted, list) else [scripted]
    if request.tools and all(isinstance(part, dict) and "tool" in part for part in parts):
        calls = tuple(
            ToolCall(f"call_{len(request.messages)}_{n}", part["tool"], part.get("arguments", {}))
            for n, part in enumerate(parts)
        )
        return Reply([""], 10, 5, calls)
    return Reply([part if isinstance(part, str) else json.dumps(part) for part in parts], 10, 5)


def _prompt(request):
    return "\n".join(str(message) for message in request.messages)


class Responding:
    """A scripted model for calls that come side by side: ``answer(prompt)`` gives each reply."""

    reply_tokens = 1000

    def __init__(self, answer, small=False, name="scripted"):
        self.answer, self.name, self.prompts = answer, name, []
        self.context_tokens = 8192 if small else 100_000

    def complete(self, request):
        self.prompts.append(_prompt(request))
        reply = self.answer(request.messages[-1].text)
        if isinstance(reply, list) and not request.tools:
            reply = json.dumps(reply)
        return _as_reply(reply, request)


def judged(prompt, judge):
    """The reply to a batch of llm_rows, from ``judge(row)``."""
    return {number: judge(row) for number, row in re.findall(r"^(\d+)\. (.*)", prompt, re.M)}


class Scripted:
    """A model that says what it is told to. It proves control flow, never accuracy."""

    name = "scripted"
    reply_tokens = 1000

    def __init__(self, *replies, small=True):
        self.replies, self.requests = list(replies), []
        self.context_tokens = 8192 if small else 100_000

    def complete(self, request):
        self.requests.append(request)
        return _as_reply(self.replies.pop(0), request)

    @property
    def prompts(self):
        return [_prompt(request) for request in self.requests]
