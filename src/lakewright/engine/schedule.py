"""The local engine: run each step once its inputs are ready, then publish."""

from __future__ import annotations

import graphlib
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

from lakewright.core.rows import step_of
from lakewright.engine.job import Job, Report, Run, announce, run_job
from lakewright.engine.publish import publish
from lakewright.engine.record import Record
from lakewright.plan.plan import Plan


def run_locally(plan: Plan, run: Run, record: Record) -> None:
    run_steps(plan, run, record.steps_folder, record.add_report)
    record.raise_if_failed()
    if plan.loads:
        record.add_publication(publish(run, [record.steps_folder / load.id for load in plan.loads]))
        record.raise_if_failed()


def run_steps(plan: Plan, run: Run, folder: Path, finished: Callable[[Report], None]) -> None:
    """Run independent steps side by side. The first failure stops the rest."""
    order = graphlib.TopologicalSorter({step.id: step.needs for step in plan.steps})
    order.prepare()
    running: set[Future[Report]] = set()
    with ThreadPoolExecutor(run.settings.limits.workers, "step") as pool:
        try:
            while order.is_active():
                for step in map(plan.step, order.get_ready()):
                    inputs = {name: folder / step_of(name) for name in step.inputs}
                    running.add(
                        pool.submit(run_job, Job.of(plan, step), run, inputs, folder / step.id)
                    )
                done, running = wait(running, return_when=FIRST_COMPLETED)
                reports = [future.result() for future in done]
                for report in reports:
                    announce(report, run.progress)
                    finished(report)
                    order.done(report.step)
                if any(report.error for report in reports):
                    return
        finally:
            if running:
                run.cancelled.set()
                pool.shutdown(cancel_futures=True)
