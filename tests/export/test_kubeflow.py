import json
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

import lakewright
from tests.support.stores import Store
from tests.support.tools import codes, failure, plan, rows, step, write


def compiled(what, **options):
    lakewright.compile(what, "pipeline.yaml", **options)
    return list(YAML(typ="safe").load_all(Path("pipeline.yaml")))


def test_a_task_for_each_step_and_a_last_one_that_publishes(shop):
    (spec,) = compiled("shop.yaml", image="example.invalid/mine:1")
    first = Path("pipeline.yaml").read_bytes()
    tasks = spec["root"]["dag"]["tasks"]
    names = {key: task["taskInfo"]["name"] for key, task in tasks.items()}
    needs = {
        names[key]: {names[d] for d in task.get("dependentTasks", [])}
        for key, task in tasks.items()
    }
    assert needs["revenue"] == {"orders", "customers"} and needs["publish"] == {"orders", "save"}
    assert len(tasks) == 7 and not any(
        task["cachingOptions"].get("enableCache") for task in tasks.values()
    )
    assert {e["container"]["image"] for e in spec["deploymentSpec"]["executors"].values()} == {
        "example.invalid/mine:1"
    }
    assert b"pip install" not in first
    compiled("shop.yaml", image="example.invalid/mine:1")
    assert Path("pipeline.yaml").read_bytes() == first


def test_the_yaml_runs_under_kfp_alone_from_another_folder_and_gives_the_same_tables(
    shop, tmp_path
):
    store = Store("duckdb", "shop.duckdb")
    lakewright.run("shop.yaml")
    expected = store.rows("orders"), store.rows("revenue")
    Path("shop.duckdb").unlink()
    assert codes(lakewright.compile("shop.yaml", "elsewhere/p.yaml")) == {"local_path", "no_image"}
    script = (
        "from kfp import local, components; local.init(local.SubprocessRunner(use_venv=False));"
        "components.load_component_from_file('p.yaml')()"
    )
    subprocess.run([sys.executable, "-c", script], cwd="elsewhere", check=True, capture_output=True)
    assert (store.rows("orders"), store.rows("revenue")) == expected


def test_parameters_and_odd_text_arrive_exactly_and_a_secret_is_only_a_reference(
    postgresql, login, monkeypatch
):
    user, password, address = login
    write(
        "lakewright.toml",
        f'[connections.db]\nurl = "postgresql://{user}:${{DB_PASSWORD}}@{address}"',
    )
    odd = '{{$.pipeline_job_name}} $(HOME) $$ python3 \\n é """'
    steps = [
        step("q", "sql", source="conn:db", query=f"select $n as n, '{odd}' as odd"),
        step("publish", "load", "q", destination="conn:db", table="t"),
    ]
    what = plan(*steps, params={"n": 1})
    _, platform = compiled(what)
    assert json.dumps(platform).count('"envVar": "DB_PASSWORD"') == 3
    monkeypatch.setenv("DB_PASSWORD", password)
    record = lakewright.run(what, on="kubeflow-local", params={"n": "20230807093130621"})
    assert rows(record) == postgresql.rows() == [(20230807093130621, odd)]
    assert not any(b"s3cr3t" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_a_failed_check_on_another_branch_stops_the_publishing_task():
    steps = [
        step("t", "extract", source=write("t.csv", "id\n1\n")),
        step("save", "load", "t", destination="out.csv"),
        step("sane", "check", "t", min_rows=2),
    ]
    error = failure(lakewright.run, plan(*steps), on="kubeflow-local")
    assert (error.code, error.step, Path("out.csv").exists()) == ("check_failed", "sane", False)


def test_a_spelt_out_password_is_never_compiled():
    what = plan(step("t", "extract", source="postgresql://u:hunter2@127.0.0.1:9/x"))
    assert failure(lakewright.compile, what, "p.yaml").code == "password_in_plan"


def test_run_parameters_stay_small_for_a_large_plan():
    tables = [
        step(f"t{n}", "extract", source="postgresql://127.0.0.1:9/x", table=f"t{n}")
        for n in range(200)
    ]
    (spec,) = compiled(
        plan(*tables, step("q", "sql", "t0", query=f"select '{'x' * 20_000}' from t0"))
    )
    assert len(json.dumps(spec["root"]["inputDefinitions"])) < 10_000
    assert (
        max(len(json.dumps(task["inputs"])) for task in spec["root"]["dag"]["tasks"].values())
        < 10_000
    )
