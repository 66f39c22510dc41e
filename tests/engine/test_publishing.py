"""Killed, retried and simultaneous runs leave each destination whole."""

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import lakewright
from lakewright.connectors import open_destination
from lakewright.core.settings import load_settings
from lakewright.engine.job import Run
from lakewright.engine.publish import publish
from lakewright.engine.schedule import run_steps
from lakewright.plan.plan import Plan
from tests.support.stores import ALL, FILES
from tests.support.tools import parquet, plan, rows, step, write

# Kills its own process just before the Nth call that changes or commits anything while publishing.
KILLER = """
import json, os, signal, sys
import lakewright

left, publishing = int(sys.argv[2]), False
MOMENTS = {"insert", "store_state", "finish", "commit", "write", "write_text", "replace", "_change"}
MOMENTS |= {"_finish", "_swap", "together", "put", "delete"}
MOMENTS = set(sys.argv[3:]) or MOMENTS

def watch(frame, event, argument):
    global left, publishing
    name = frame.f_code.co_name
    publishing |= name == "_publish"
    ours = "lakewright" in frame.f_code.co_filename.rpartition("site-packages")[2]
    if publishing and event == "call" and ours and name in MOMENTS | {"add_publication"}:
        left -= 1
        if left == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        publishing = name != "add_publication"

lakewright.run
sys.setprofile(watch)
lakewright.run(json.loads(sys.argv[1]))
"""


@pytest.mark.parametrize("store", ["csv", *ALL[len(FILES) :]], indirect=True)  # files are alike
def test_a_run_killed_at_each_moment_of_publishing_leaves_the_table_whole(store):
    """And the rerun equals one clean run, so rows and cursor commit together."""
    sync = store.plan("in.parquet", {"cursor": "id"}, mode="append")
    place = Plan.from_dict(sync, Path.cwd()).loads[0].place
    expected, outcomes = [], set()
    for moment in range(1, 20):
        before, expected = expected, [*expected, (moment * 2 + 10,), (moment * 2 + 11,)]
        parquet("in.parquet", {"id": [row[0] for row in expected]})
        if moment > 1:
            done = subprocess.run([sys.executable, "-c", KILLER, json.dumps(sync), str(moment)])
            if done.returncode == 0:
                break
            assert done.returncode == -signal.SIGKILL
            assert lakewright.runs("last").error.code == "killed"
            if store.kind in ("mongodb", "dlt"):  # the next load begins by finishing this one
                open_destination(Run("", "", Path.cwd(), load_settings()).locate(place)).exists("t")
            found = store.rows()
            assert found in (before, expected)
            outcomes.add(found == expected)
        lakewright.run(sync)
        assert store.rows() == expected
    assert outcomes == {False, True} and done.returncode == 0


def staged(store, run_id, ids):
    sync = Plan.from_dict(store.plan(parquet("in.parquet", {"id": ids}), mode="append"), Path.cwd())
    run = Run(run_id, sync.name, sync.folder, load_settings())
    run_steps(sync, run, Path(run_id), lambda report: None)
    return lambda: publish(run, [Path(run_id) / "save"])


def test_a_retry_does_nothing_twice(store):
    first = staged(store, "first", [1])
    assert first().error is None and first().error is None
    assert staged(store, "second", [2])().error is None
    assert first().error is None
    assert store.rows() == [(1,), (2,)]


def test_of_two_runs_at_once_the_second_stops(store):
    for n in (1, 3):  # against no table, then against one
        winner, loser = staged(store, f"a{n}", [n]), staged(store, f"b{n}", [n + 1])
        assert winner().error is None
        assert loser().error.code == "concurrent_load"
    assert store.rows() == [(1,), (3,)]


def test_runs_that_race_lose_and_double_nothing(store):
    staged(store, "first", [0])()
    runs = [staged(store, f"run{n}", [n]) for n in (1, 2, 3)]
    with ThreadPoolExecutor() as pool:
        errors = [outcome.error for outcome in pool.map(lambda run: run(), runs)]
    assert store.rows() == [(0,), (errors.index(None) + 1,)]
    assert errors.count(None) == 1


@pytest.mark.parametrize("where", ["folder", "s3"])
def test_a_tree_of_files_killed_at_any_moment_is_old_or_new_or_says_so(where, request):
    place = request.getfixturevalue("s3").location if where == "s3" else "out/"
    files, outcomes = {"options": {"format": "files"}}, set()
    steps = [
        step("read", "extract", source="in/", **files),
        step("save", "load", "read", destination=place, **files),
    ]

    def contents(at):
        return rows(lakewright.run(plan(step("read", "extract", source=at, **files))))

    for moment in range(100):
        before = contents("in/") if moment else None
        shutil.rmtree("in", ignore_errors=True)
        write("in/kept.txt", str(moment)), write(f"in/{moment}/new.txt", "new")
        if moment:
            moments = ["swap", "_finish", "_remove"]
            if (
                subprocess.run(
                    [sys.executable, "-c", KILLER, json.dumps(plan(*steps)), str(moment), *moments]
                ).returncode
                == 0
            ):
                break
            try:
                outcomes.add([before, contents("in/")].index(contents(place)))
            except lakewright.LakewrightError as error:
                outcomes.add(error.code)
        lakewright.run(plan(*steps))
        assert contents(place) == contents("in/")
    assert outcomes == {0, "unfinished_load", 1}
