import datetime as dt
import io
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import lakewright
from lakewright.agents.small.tool_steps import EXAMPLES
from lakewright.core.yaml import read_yaml
from lakewright.sandbox.tools import Tool
from tests.support.tools import (
    ROOT,
    cli,
    cli_json,
    codes,
    failure,
    parquet,
    plan,
    rows,
    step,
    write,
)

HALF = 'def half(n: int) -> int:\n    """Half."""\n    return n // 2 if n % 2 == 0 else n / 2\n'


def calling(columns, tool, source=None, given=None, **how):
    use = step("u", "tool", "t", tool=tool, **({"columns": given} if given else {}), **how)
    return plan(
        step("t", "extract", source=parquet("t.parquet", columns)),
        use,
        tools={tool: source} if source else {},
    )


def use(*arguments, **how):
    return lakewright.run(calling(*arguments, **how))


def test_a_row_that_cannot_be_processed_stops_the_run_or_is_set_aside():
    columns, given = {"id": ["a", "b", "c"], "n": [4, 3, None]}, {"n": "n"}
    error = failure(use, columns, "half", HALF, given)
    assert error.code == "tool_failed" and "row 2" in error.message and "float" in error.message
    record = use(columns, "half", HALF, given, into="h", on_error="set_aside")
    assert rows(record) == [("a", 4, 2), ("c", None, None)]
    assert (record.steps[1].set_aside, codes(record)) == (1, {"rows_set_aside"})
    assert record.set_aside("u")["id"].to_pylist() == ["b"]


def test_answers_stay_with_their_rows_across_batches():
    found = use({"n": list(range(0, 140_000, 2))}, "half", HALF, {"n": "n"}, into="h").to_arrow()
    assert found["h"].to_pylist() == list(range(70_000))


@pytest.mark.parametrize(
    "example", read_yaml(EXAMPLES), ids=lambda example: example["request"][:20]
)
def test_the_examples_that_steer_new_tools_work(example):
    tool = Tool.parse(example["code"])
    record = use(
        {"x": [example["given"]]}, tool.name, tool.source, {tool.parameters[0].name: "x"}, into="y"
    )
    assert rows(record) == [(example["given"], example["gives"])]


@pytest.mark.parametrize(
    ("tool", "given", "gives"),
    [
        ("clean_text", " <b>A</b>&amp;\x00B \n c < d", "A &B c < d"),
        ("parse_date", "3rd of March, 2025", dt.date(2025, 3, 3)),
        ("parse_date", "2025/03/04", dt.date(2025, 3, 4)),
        (
            "mask_personal_data",
            "a.b@c.org, +44 20 7946 0958, 4111 1111 1111 1111 on 2025-01-02",
            "[EMAIL], [PHONE], [CARD] on 2025-01-02",
        ),
    ],
)
def test_shipped_tools_for_text(tool, given, gives):
    assert rows(use({"x": [given]}, tool, given={"text": "x"})) == [(gives,)]


def test_a_date_is_never_guessed():
    for text in ("03/04/2025", "March 2025"):
        assert failure(use, {"x": [text]}, "parse_date", given={"text": "x"}).code == "tool_failed"
    assert rows(
        use({"x": ["03/04/2025"]}, "parse_date", given={"text": "x"}, args={"day_first": True})
    ) == [(dt.date(2025, 4, 3),)]


def test_shipped_tools_for_tables():
    versions = {"id": [1, 1, None, None], "v": [1, 2, 3, 3], "tags": [["a"]] * 4}
    assert len(rows(use(versions, "deduplicate"))) == 3
    assert [
        row[:2] for row in rows(use(versions, "deduplicate", args={"by": ["id"], "latest": "v"}))
    ] == [(1, 2), (None, 3)]
    nested = {"a": [{"b": {"c": 2**60}}], "lines": [[{"n": 1}, {"n": 2}]]}
    flat = use(nested, "flatten", args={"explode": "lines"}).to_arrow()
    assert flat.to_pydict() == {"a_b_c": [2**60] * 2, "lines_n": [1, 2]}


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ({"tool": "clean_txt"}, "Did you mean 'clean_text'"),
        ({"tool": "clean_text"}, "'text'"),
        (
            {"tool": "clean_text", "given": {"text": "x"}, "args": {"upper": True}},
            "no parameter 'upper'",
        ),
        ({"tool": "deduplicate", "on_error": "set_aside"}, "whole table"),
        ({"tool": "f", "source": "def f(x): return x", "given": {"x": "x"}}, "a type for each"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(how, said):
    error = failure(use, {"x": ["a"]}, **how)
    assert error.status == "refused" and said in error.message


def test_the_library_is_listed_shown_and_removed_from_and_a_plans_copy_goes_first():
    write(".lakewright/tools/half.py", HALF)
    assert ["half", "project", "Half."] in cli_json("tools")[1]["result"]["rows"]
    assert cli("tools", "show", "half").stdout == HALF
    assert codes(use({"n": [4]}, "half", given={"n": "n"})) == {"tool_not_carried"}
    assert rows(use({"n": [4]}, "half", HALF.replace("n // 2", "0"), {"n": "n"})) == [(0,)]
    assert rows(
        lakewright.run(calling({"n": [4]}, "half", given={"n": "n"}), on="kubeflow-local")
    ) == [(2,)]
    assert [cli("tools", "remove", name).returncode for name in ("half", "half", "flatten")] == [
        0,
        1,
        1,
    ]
    write(".lakewright/tools/later.py", "# Lakewright tool, format 2\n")
    assert failure(lakewright.tools, "show", "later").code == "newer_format"


def test_the_cve_example():
    shutil.copytree(ROOT / "examples/cve", ".", dirs_exist_ok=True)
    record = lakewright.run("cve.yaml")
    assert [row["attack_vector"] for row in record.to_arrow().to_pylist()] == ["network", "local"]
    assert sum(step.set_aside for step in record.steps) == 1 and "@" not in str(rows(record))


def test_the_image_example():
    shutil.copytree(ROOT / "examples/images", ".", dirs_exist_ok=True)
    for path, mode in (("photos/cat/a.png", "RGBA"), ("photos/dog/b.gif", "P")):
        Image.new(mode, (300, 100)).save(write(path, b""))
    write("photos/dog/broken.png", b"not an image")
    lakewright.run("images.yaml")
    labels = list(map(json.loads, Path("dataset/metadata.jsonl").read_text().splitlines()))
    assert labels == [
        {"file_name": "cat/a.jpg", "label": "cat"},
        {"file_name": "dog/b.jpg", "label": "dog"},
    ]
    image = Image.open(io.BytesIO(Path("dataset/cat/a.jpg").read_bytes()))
    assert (image.format, image.size) == ("JPEG", (224, 224))
