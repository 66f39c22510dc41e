"""``run --on kubeflow-local``: compile the plan, and run that YAML with kfp's local runner.

The runner keeps global state and prints freely, so it gets a process of its own.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from lakewright.core import secrets
from lakewright.core.errors import LakewrightError
from lakewright.engine.job import REPORT, Report, Run, announce
from lakewright.engine.publish import Publication
from lakewright.engine.record import Record
from lakewright.export.kubeflow import compile_plan
from lakewright.export.kubeflow_task import PUBLICATION
from lakewright.plan.plan import Plan


def run_compiled(plan: Plan, run: Run, record: Record) -> None:
    pipeline, log, root = (
        record.folder / name for name in ("pipeline.yaml", "kubeflow.log", "kubeflow")
    )
    pipeline.write_text(
        compile_plan(plan, run.settings, None, run.verify, run.allow_unconfined), encoding="utf-8"
    )
    arguments = {"params": json.dumps(run.params), "overwrite": run.overwrite}
    seen: dict[str, Path] = {}

    def follow() -> None:
        for path in sorted(set(root.glob(f"*/*/output/{REPORT}")) - set(seen.values())):
            report = Report.read(path.parent)
            seen[report.step] = path
            announce(report, run.progress)
            record.add_report(report)

    with (
        log.open("w") as output,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(pipeline), str(root), json.dumps(arguments)],
            env=os.environ | secrets.typed_secrets(),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as runner,
    ):
        while runner.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                runner.wait(0.3)
            follow()
    follow()

    record.steps_folder.mkdir(exist_ok=True)
    for step, path in seen.items():
        path.parent.rename(record.steps_folder / step)
    for path in root.glob(f"*/*/output/{PUBLICATION}"):
        record.add_publication(Publication.model_validate_json(path.read_bytes()))
    record.raise_if_failed()
    if runner.returncode:
        raise LakewrightError("kubeflow_failed", f"kfp's local runner failed. Its log is {log}.")


def _main(pipeline: str, root: str, arguments: str) -> None:
    from kfp import components, local

    def stop_with_parent() -> None:
        """The pipe closes however the parent ends, and then no task may go on to publish."""
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    workspace = str(Path(root) / "workspace")
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=root, workspace_root=workspace)
    components.load_component_from_file(pipeline)(**json.loads(arguments))


if __name__ == "__main__":
    _main(*sys.argv[1:])
