"""Through the real kfp client."""

from pathlib import Path

import pytest

import lakewright
from tests.support.kubeflow import Cluster
from tests.support.tools import cli, codes, failure, plan, step, write
from tests.support.web import serve

PLAN = plan(
    step("t", "extract", source="postgresql://app:${PASSWORD}@db.invalid/shop", table="t"),
    step("save", "load", "t", destination="s3://lake/", table="t"),
    params={"n": 1},
)


def submit(host, what=PLAN, **options):
    return lakewright.submit(what, host=host, **{"token": "t0ken", "image": "i"} | options)


def test_a_run_is_followed_task_by_task_and_listed_with_its_link():
    done = dict.fromkeys(["step-t", "step-t-driver", "step-save", "publish-loads"], "SUCCEEDED")
    cluster, events = (
        Cluster(("RUNNING", {"step-t": "RUNNING"}), (None, {}), ("SUCCEEDED", done)),
        [],
    )
    with serve(cluster) as (host, _):
        record = submit(
            host,
            namespace="team",
            experiment="nightly",
            params={"n": 20230807093130621},
            progress=events.append,
        )
    assert [(e.task, e.text) for e in events[1:]] == [
        ("t", "running"),
        ("t", "succeeded"),
        ("save", "succeeded"),
        ("publish", "succeeded"),
    ]
    assert cluster.held["experiments"] == [
        {"display_name": "nightly", "namespace": "team", "experiment_id": "0"}
    ]
    (spec,) = cluster.specs.values()
    assert (
        spec.root.input_definitions.parameters["n"].default_value.string_value
        == "20230807093130621"
    )
    assert not record.warnings and f"{host}/#/runs/details/0" in cli("runs").stdout
    assert not any(b"t0ken" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_a_schedule_gets_its_seconds_and_replaces_the_plans_earlier_one(monkeypatch):
    with serve(cluster := Cluster()) as (host, _):
        write("lakewright.toml", f'[kubeflow]\nimage = "i"\n[env.prod.kubeflow]\nhost = "{host}"')
        monkeypatch.setenv("KUBEFLOW_TOKEN", "t0ken")
        lakewright.submit(PLAN, env="prod", cron="0 2 * * *")
        assert codes(lakewright.submit(PLAN, env="prod", cron="30 3 * * MON-FRI")) == {
            "schedule_replaced"
        }
        assert failure(submit, host, cron="0 25 * * *").code == "bad_cron"
    found = [
        (r["trigger"]["cron_schedule"]["cron"], r["mode"], r["max_concurrency"])
        for r in cluster.held["recurringruns"]
    ]
    assert found == [("0 0 2 * * *", "DISABLE", 1), ("0 30 3 * * MON-FRI", "ENABLE", 1)]
    assert (len(cluster.held["pipelines"]), len(cluster.specs), cluster.held["runs"]) == (1, 2, [])


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("Traceback\nlakewright.core.errors.LakewrightError: No such table.\n", "No such table."),
        (None, "-l pipeline/runid=0"),
    ],
)
def test_a_failed_task_gives_its_cause(log, cause):
    cluster = Cluster(("FAILED", {"root": "FAILED", "step-t": "FAILED"}))
    cluster.log = log
    with serve(cluster) as (host, _):
        error = failure(submit, host)
    assert (error.code, error.step) == ("kubeflow_failed", "t") and cause in error.message
    assert [one.status for one in lakewright.runs("last").steps] == ["failed", "skipped"]


def test_a_refused_login_an_unreachable_host_and_a_local_path_each_say_so():
    with serve(Cluster()) as (host, seen):
        local = failure(submit, host, plan(step("t", "extract", source="t.csv")))
        assert (local.status, local.code, seen) == ("refused", "local_path", [])
        assert failure(submit, host, token="old").code == "login_refused"
    assert "Connection refused" in failure(submit, host).message
    with serve(lambda request: "<html>") as (host, _):
        assert failure(submit, host).code == "not_kubeflow"


def test_a_cluster_that_is_too_old_for_the_pipeline_is_told_so_before_anything_is_sent():
    cluster = Cluster()
    with serve(lambda r: {"tag_name": "2.14.3"} if "healthz" in r.path else cluster(r)) as (
        host,
        _,
    ):
        error = failure(submit, host)
    assert error.code == "old_cluster" and "2.15" in error.message and not cluster.specs
