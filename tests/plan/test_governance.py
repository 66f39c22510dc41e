from pathlib import Path

import pytest

import lakewright
from tests.support.building import build, copying, finish, into, large, load, roles, settings, sql
from tests.support.tools import cli, failure, plan, step, write

SETTINGS = """
[connections.prod]
url = "postgresql://app:${UNSET}@localhost/shop"
read_only = true
[connections.warehouse]
url = "wh.duckdb"
writable = ["staging_*", "marts.*"]
[connections.lake]
url = "s3://lake"
writable = ["raw/"]
[connections.originals]
url = "originals/"
read_only = true
"""


@pytest.mark.parametrize(
    ("destination", "table", "allowed"),
    [
        ("conn:prod", "t", False),
        ("postgres://other@127.0.0.1:5432/shop", "t", False),
        ("postgresql://localhost/other?dbname=shop", "t", False),
        ("postgresql://localhost/shop2", "t", True),
        ("conn:warehouse", "staging_orders", True),
        ("conn:warehouse", "marts.revenue", True),
        ("x/../wh.duckdb", "orders", False),
        ("conn:lake/raw/t.csv", None, True),
        ("s3://lake/raw/", "t", True),
        ("s3://lake/rawer/t.csv", None, False),
        ("s3://lake/raw/", "../t", False),
        ("originals/deep/t.csv", None, False),
    ],
)
def test_a_rule_follows_its_place_however_it_is_spelt(destination, table, allowed):
    write("lakewright.toml", SETTINGS)
    loading = plan(
        step("t", "sql", query="select 1"),
        step("save", "load", "t", destination=destination, table=table),
    )
    if allowed:
        assert lakewright.check(loading).writes
    else:
        assert "write_forbidden" in [
            problem.code for problem in failure(lakewright.check, loading).problems
        ]
        assert failure(lakewright.compile, loading, "out.yaml").code == "write_forbidden"


def test_a_tree_of_files_cannot_be_written_over_a_protected_folder():
    write("lakewright.toml", SETTINGS)
    files = step("t", "sql", query="select 'originals/a.txt' as path, 'x' as content")
    loading = plan(files, step("save", "load", "t", destination="./", options={"format": "files"}))
    assert failure(lakewright.run, loading, overwrite=True).code == "write_forbidden"


def test_the_settings_can_withhold_values_whatever_the_command_says():
    settings('share = "schema"'), write("pets.csv", "name,age\nMARKER,7\n")
    model = large(*copying("pets.csv", "pets", "out.csv"))
    lakewright.build("pets.csv into out.csv", model=model, share="samples")
    assert "Table pets" in model.prompts[1] and "MARKER" not in str(model.prompts)


def test_the_audit_log_says_who_ran_what_and_shows_tampering():
    write("pets.csv", "name,age\nRex,7\nTom,2\n")
    settings()
    steps = [sql("old", "from pets where age > 3"), load("old", "out.csv"), finish()]
    record = build(
        "pets.csv with age over 3, into out.csv", roles("pets.csv", into("out.csv")), steps
    )
    ended, ran, *asked = lakewright.audit().to_arrow().to_pylist()
    assert {entry["run_id"] for entry in (ended, ran, *asked)} == {record.run_id} and ran["user"]
    assert [entry["event"] for entry in asked] == ["model", "build", "model"]
    assert (
        "scripted" in asked[0]["what"]
        and "replace out.csv" in ran["what"]
        and "'row_count': 1" in ended["what"]
    )
    log = Path(".lakewright/audit/audit.jsonl")
    log.write_text(log.read_text().replace("replace out.csv", "replace other.csv"))
    done = cli("audit")
    assert done.returncode == 1 and "altered" in done.stderr
