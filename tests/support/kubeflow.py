"""A stand-in for the Kubeflow Pipelines API, which holds what it is sent to kfp's own schemas."""

import email
import json
import re

import kfp_server_api as api
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2
from ruamel.yaml import YAML

KINDS = {"experiments": "Experiment", "runs": "Run", "recurringruns": "RecurringRun"}


def validated(data, kind):
    """Unknown keys and values outside an enum are errors."""
    if kind.startswith(("dict", "list")) or not (model := getattr(api, kind, None)):
        return data
    if hasattr(model, "allowable_values"):
        assert data in model.allowable_values
        return data
    types = {model.attribute_map[name]: inner for name, inner in model.openapi_types.items()}
    return {key: validated(value, types[key]) for key, value in data.items()}


class Cluster:
    """``states`` are the run as each poll finds it: its state, and its tasks'."""

    def __init__(self, *states):
        self.states, self.log = list(states), None
        self.held = {name: [] for name in (*KINDS, "pipelines")}
        self.specs = {}

    def __call__(self, request):
        if request.headers.get("authorization") != "Bearer t0ken":
            return 401, {"message": "no valid token"}
        path = re.sub(r"^/apis/\w+/", "", request.path)
        if path.startswith("pipelines/upload"):
            return self.upload(request, is_version=path.endswith("version"))
        if path.endswith("/log"):
            return self.log or (403, {"message": "no"})
        if found := re.fullmatch(r"recurringruns/(\d+):disable", path):
            self.held["recurringruns"][int(found[1])]["mode"] = "DISABLE"
            return {}
        if path.startswith("runs/"):
            return self.poll(path[5:])
        if request.method == "POST":
            return self.create(path, json.loads(request.body))
        name = path.replace("recurringruns", "recurringRuns")
        return {name: self.held[path]} if self.held.get(path) else {}

    def upload(self, request, is_version):
        head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
        (file,) = email.message_from_bytes(head + request.body).get_payload()
        documents = YAML(typ="safe").load_all(file.get_payload(decode=True))
        schemas = [pipeline_spec_pb2.PipelineSpec(), pipeline_spec_pb2.PlatformSpec()]
        spec, *_ = map(json_format.ParseDict, documents, schemas)
        if not is_version:
            self.held["pipelines"].append(
                {"pipeline_id": "p", "display_name": request.query["name"]}
            )
            return self.held["pipelines"][-1]
        assert request.query["pipelineid"] == "p" and request.query["name"] not in self.specs
        self.specs[request.query["name"]] = spec
        return {"pipeline_id": "p", "pipeline_version_id": request.query["name"]}

    def create(self, path, body):
        made = validated(body, f"V2beta1{KINDS[path]}")
        if path != "experiments":
            spec = self.specs[made["pipeline_version_reference"]["pipeline_version_id"]]
            assert set(made["runtime_config"]["parameters"]) <= set(
                spec.root.input_definitions.parameters
            )
        own_id = path[:-1].replace("recurring", "recurring_") + "_id"
        self.held[path].append(made | {own_id: str(len(self.held[path]))})
        return self.held[path][-1]

    def poll(self, run_id):
        state, tasks = self.states.pop(0)
        if state is None:
            return 503, {"message": "restarting"}
        details = [
            {
                "display_name": name,
                "task_id": name,
                "state": state,
                "child_tasks": [{"pod_name": f"pod-{name}"}],
            }
            for name, state in tasks.items()
        ]
        return {"run_id": run_id, "state": state, "run_details": {"task_details": details}}
