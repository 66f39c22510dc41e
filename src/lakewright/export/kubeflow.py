"""A plan as a Kubeflow Pipelines v2 YAML: a task for each step, and a last one that publishes."""

import graphlib
import json
import re
import runpy
import tempfile
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kfp import compiler, dsl, kubernetes

from lakewright.core import secrets
from lakewright.core.errors import Notice, PlanRefused
from lakewright.core.locations import connection_name, is_remote, rebase
from lakewright.core.names import identifier
from lakewright.core.settings import Settings
from lakewright.engine.job import Job
from lakewright.export.kubeflow_task import Task
from lakewright.operators.step import Place, Step
from lakewright.plan.checker import places
from lakewright.plan.plan import Plan, dump_step

SECRET = "lakewright"  # the Kubernetes Secret that holds each ${NAME}, under the key NAME
# kfp reads a component's source and signature, and each step has its own number of inputs.
_COMPONENT = """
def {name}(run_id: str, folder: str, params: str, overwrite: bool, {inputs}output: Output[Dataset]):
    from lakewright.export.kubeflow_task import {entry}

    task = {task}
    {entry}(task, run_id, folder, params, overwrite, [{paths}], output.path)
"""


def default_image() -> str:
    # A reserved host name, so that no cluster pulls a stranger's image that has our name.
    return f"registry.invalid/lakewright:{version('lakewright')}"


def compile_plan(
    plan: Plan,
    settings: Settings,
    image: str | None = None,
    verify: str = "totals",
    allow_unconfined: bool = False,
) -> str:
    _refuse_passwords(plan, settings)
    jobs = {step.id: Job.of(plan, step) for step in plan.steps}
    order = list(graphlib.TopologicalSorter({s.id: s.needs for s in plan.steps}).static_order())
    loads = [load.id for load in plan.loads]

    with tempfile.TemporaryDirectory() as scratch:

        def add(
            name: str, job: Job | None, used: list[Place], inputs: list[Any], shared: Any
        ) -> Any:
            task = _task(plan, settings, job, used)
            task.verify, task.allow_unconfined = verify, allow_unconfined
            make = _component(Path(scratch), name, task, len(inputs), image or default_image())
            wired = {f"input_{n}": source.outputs["output"] for n, source in enumerate(inputs, 1)}
            node = make(**shared, **wired)
            node.set_display_name(job.step.id if job else "publish")
            node.set_caching_options(False)  # the world changes between runs with equal inputs
            if names := _references(used, task):
                kubernetes.use_secret_as_env(node, SECRET, {name: name for name in names})
            return node

        def pipeline(
            folder: str = str(plan.folder),
            params: str = "{}",
            overwrite: bool = False,
        ) -> None:
            # `params` is JSON text, since Kubeflow would make a dict's large integers floats.
            shared = {"folder": folder, "params": params, "overwrite": overwrite}
            shared["run_id"] = dsl.PIPELINE_JOB_ID_PLACEHOLDER
            nodes: dict[str, Any] = {}
            for number, job in enumerate(map(jobs.__getitem__, order), 1):
                used = [*places(job.step), *filter(None, [job.cursor_kept_at])]
                inputs = [nodes[name] for name in job.step.needs]
                name = f"step_{number}_{identifier(job.step.id)[:40]}".rstrip("_")
                nodes[job.step.id] = add(name, job, used, inputs, shared)
            if loads:
                used = [load.place for load in plan.loads]
                last = add("publish_loads", None, used, [nodes[name] for name in loads], shared)
                last.after(*(node for name, node in nodes.items() if not plan.consumers(name)))

        name = re.sub(r"_+", "-", identifier(plan.name))[:63].strip("-")
        out = Path(scratch) / "pipeline.yaml"
        built = dsl.pipeline(pipeline, name=name, description=plan.description)
        compiler.Compiler().compile(built, str(out))
        return out.read_text(encoding="utf-8")


def cluster_warnings(plan: Plan, settings: Settings, image: str | None) -> list[Notice]:
    """What runs under kfp's local runner, but would not on a cluster as it stands."""
    warnings = []
    for step in plan.steps:
        for place in places(step):
            if not is_remote(_url(place, settings)):
                message = (
                    f"{place.location} is a local file. On a cluster, mount a volume that holds it "
                    "and set the pipeline's `folder` parameter, or use a database."
                )
                warnings.append(Notice("local_path", step.id, message))
    if image is None:
        message = "For a cluster, build the Dockerfile, push it, and name it with --image."
        warnings.append(Notice("no_image", None, message))
    return warnings


def _component(scratch: Path, name: str, task: Task, inputs: int, image: str) -> Any:
    # Kubeflow substitutes {{...}} and Kubernetes $(...) in a command, so neither may appear in it.
    text = ascii(task.model_dump_json(exclude_defaults=True))
    text = re.sub(r"\{(?=\{)|\$(?=[($])|\}(?=\})", lambda match: f"\\x{ord(match[0]):x}", text)
    numbers = range(1, inputs + 1)
    source = _COMPONENT.format(
        name=name,
        entry="step" if task.step else "publish",
        task=text,
        inputs="".join(f"input_{n}: Input[Dataset], " for n in numbers),
        paths=", ".join(f"input_{n}.path" for n in numbers),
    )
    path = scratch / f"{name}.py"
    path.write_text(source)
    kinds = {"Input": dsl.Input, "Output": dsl.Output, "Dataset": dsl.Dataset}
    function = runpy.run_path(str(path), kinds)[name]
    return dsl.component(function, base_image=image, install_kfp_package=False)


def _task(plan: Plan, settings: Settings, job: Job | None, used: Sequence[Place]) -> Task:
    connections = {}
    for name in (connection_name(p.location) for p in used if p.location.startswith("conn:")):
        connection = settings.connections[name]
        url = rebase(connection.url, settings.folder, plan.folder)
        connections[name] = connection.model_copy(update={"url": url})
    task = Task(
        plan_name=plan.name, params=plan.params, connections=connections, limits=settings.limits
    )
    if job:
        task.step = dump_step(job.step)
        task.tools = {
            n: source for n, source in plan.tools.items() if n == getattr(job.step, "tool", None)
        }
        task.settings = _settings_for(job.step, plan, settings)
        task.output_needed, task.cursor_kept_at = job.output_needed, job.cursor_kept_at
    return task


def _settings_for(step: Step, plan: Plan, settings: Settings) -> dict[str, Any]:
    if step.uses_model:
        return {"model": plan.model or settings.model}
    needed = {"search": {"embeddings", "vector_model"}, "web_search": {"web_search"}}
    return settings.model_dump(include=needed.get(step.op, set()), exclude_defaults=True)


def _references(used: Iterable[Place], task: Task) -> list[str]:
    text = json.dumps(
        [task.settings, *(item.model_dump() for item in (*used, *task.connections.values()))]
    )
    return sorted(set(secrets.REFERENCE.findall(text)))


def _url(place: Place, settings: Settings) -> str:
    named = place.location.startswith("conn:")
    return settings.connections[connection_name(place.location)].url if named else place.location


def _options(place: Place, settings: Settings) -> dict[str, Any]:
    named = place.location.startswith("conn:")
    shared = settings.connections[connection_name(place.location)].options if named else {}
    return shared | place.options


def _refuse_passwords(plan: Plan, settings: Settings) -> None:
    message = "Its secret would be written into the pipeline. Write ${NAME} in its place."
    problems = [
        Notice("password_in_plan", step.id, f"{secrets.redact(place.location)}: {message}")
        for step in plan.steps
        for place in places(step)
        if secrets.has_password(_url(place, settings))
        or secrets.has_secret_option(_options(place, settings))
    ]
    if (engine := settings.web_search) and (
        secrets.has_password(engine.address)
        or not secrets.REFERENCE.fullmatch(engine.key or "${NONE}")
    ):
        searches = (step.id for step in plan.steps if step.op == "web_search")
        problems += [
            Notice("password_in_plan", step, f"[web_search]: {message}") for step in searches
        ]
    if problems:
        raise PlanRefused(problems)
