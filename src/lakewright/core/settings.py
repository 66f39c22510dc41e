"""``lakewright.toml``: named connections, the model, limits, and where records are kept."""

from __future__ import annotations

import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from lakewright.core.errors import LakewrightError, UsageError, suggest

FILE_NAME = "lakewright.toml"


class Strict(BaseModel):
    """Something a person writes by hand, where an unknown key is a typing mistake."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class Connection(Strict):
    url: str
    options: dict[str, Any] = {}
    read_only: bool = False
    writable: list[str] | None = None  # the only tables or paths that may be written, as globs


class Cluster(Strict):
    """Where `submit` sends plans, and what their tasks get there."""

    host: str | None = None
    namespace: str | None = None
    experiment: str = "lakewright"
    token: str | None = Field(default=None, repr=False)
    service_account: str | None = None
    image: str | None = None
    secret: str = "lakewright"  # the Kubernetes Secret that holds each ${NAME}, under the key NAME
    volume: str | None = None

    @model_validator(mode="after")
    def _volume_is_whole(self) -> Self:
        if self.volume and not re.fullmatch(r"[a-z0-9][a-z0-9.-]*:/[^/].*", self.volume):
            raise ValueError("Write the volume as CLAIM:/PATH")
        return self

    @property
    def mount(self) -> str | None:
        return self.volume and self.volume.partition(":")[2].rstrip("/")


class Environment(Strict):
    kubeflow: Cluster = Cluster()
    connections: dict[str, Connection] = {}
    params: dict[str, bool | int | float | str] = {}  # for the plans that have them


class Limits(Strict):
    sql_seconds: PositiveFloat = 600
    python_seconds: PositiveFloat = 600
    python_megabytes: PositiveFloat = 8000
    python_output_megabytes: PositiveFloat = 20_000
    workers: PositiveInt = 4
    snapshot_seconds: PositiveFloat = 3600  # that a source holds one for a pipeline's partitions
    model_calls: PositiveInt = 100
    model_tokens: PositiveInt = 2_000_000
    model_seconds: PositiveFloat = 3600
    judged_rows: PositiveInt = 10_000  # distinct rows that one llm_rows step may send
    passages: PositiveInt = 2000  # that one search compares by meaning
    context_tokens: PositiveInt | None = None
    reply_tokens: PositiveInt | None = None
    unpack_ratio: PositiveFloat = 200  # how many times its own size a file may decompress to
    file_megabytes: PositiveFloat = Field(
        default=1000, le=2000
    )  # a file as a row, or one web response
    pages: PositiveInt = 10_000  # of one API or one crawl


class Retention(Strict):
    days: PositiveFloat = 30
    megabytes: PositiveFloat = 5000


class SearchEngine(Strict):
    engine: Literal["searxng", "brave"]
    url: str | None = None
    key: str | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not getattr(self, needed := "key" if self.engine == "brave" else "url"):
            raise ValueError(f"{self.engine} needs a `{needed}`. Add it")
        return self

    @property
    def address(self) -> str:
        if self.engine == "brave":
            return self.url or "https://api.search.brave.com/res/v1/web/search"
        return f"{str(self.url).rstrip('/').removesuffix('/search')}/search"


class Settings(Strict):
    folder: Path  # where the file is, or the current folder when there is none
    model: str | None = None
    stronger_model: str | None = None  # what `ask` escalates to
    linker_model: str | None = None  # what binds the cascade planner's steps
    vector_model: str | None = None  # what made the vectors in pgvector columns
    web_search: SearchEngine | None = None
    share: Literal["samples", "schema"] = "samples"  # with schema, --share cannot loosen it
    shared_columns: list[str] = []  # those whose names suggest credentials, and that hold none
    embeddings: bool = True
    connections: dict[str, Connection] = {}
    env: dict[str, Environment] = {}
    env_name: str | None = None  # the one in use
    kubeflow: Cluster = Cluster()
    limits: Limits = Limits()
    records: Retention = Retention()

    def search_engine(self) -> SearchEngine:
        if self.web_search is None:
            message = f"No search engine is set up. Name one under [web_search] in {FILE_NAME}."
            raise LakewrightError("no_search_engine", message)
        return self.web_search

    @property
    def params(self) -> dict[str, bool | int | float | str]:
        return self.env[self.env_name].params if self.env_name else {}

    def sharing(self, share: str | None) -> Settings:
        """With ``--share``, which can tighten the file's rule and never loosen it."""
        if share not in (None, "samples", "schema"):
            raise UsageError("bad_share", f"--share is samples or schema, not '{share}'.")
        return self.model_copy(update={"share": share}) if share == "schema" else self

    @property
    def home_path(self) -> Path:
        return Path(os.environ.get("LAKEWRIGHT_HOME") or self.folder / ".lakewright").absolute()

    def home(self, part: str, ignored: bool = True) -> Path:
        """A folder under ``.lakewright``, made private and, if it holds data, invisible to git."""
        self.home_path.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.home_path / part
        folder.mkdir(mode=0o700, exist_ok=True)
        if ignored and not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n")
        return folder


def load_settings(start: Path | None = None, env: str | None = None) -> Settings:
    """The nearest file at or above ``start``, or else at or above the current folder."""
    roots = [root.absolute() for root in (start, Path.cwd()) if root]
    candidates = (folder / FILE_NAME for root in roots for folder in (root, *root.parents))
    path = next((candidate for candidate in candidates if candidate.is_file()), None)
    settings = _read(path) if path else Settings(folder=Path.cwd())
    if not (env := env or os.environ.get("LAKEWRIGHT_ENV")):
        return settings
    if env not in settings.env:
        hint = suggest(env, settings.env, "environments")
        raise UsageError("unknown_env", f"{FILE_NAME} has no [env.{env}]. {hint}")
    connections = settings.connections | settings.env[env].connections
    cluster = settings.kubeflow.model_copy(
        update=settings.env[env].kubeflow.model_dump(exclude_unset=True)
    )
    return settings.model_copy(
        update={"connections": connections, "kubeflow": cluster, "env_name": env}
    )


def _read(path: Path) -> Settings:
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Settings.model_validate(data | {"folder": path.parent, "env_name": None})
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise LakewrightError("bad_settings", f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise LakewrightError("bad_settings", f"{path}: {explain(error, Settings)}") from None


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """A validation failure in the words of the file, and without the values in it."""
    known = [field.alias or name for name, field in model.model_fields.items()]
    sentences = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            hint = suggest(key, known, "keys") if len(problem["loc"]) == 1 else "Remove it."
            sentences.append(f"'{key}' is not a known key. {hint}")
        elif problem["type"] == "missing":
            sentences.append(f"'{key}' is missing. Add it.")
        else:
            reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
            sentences.append(f"'{key}': {reason}." if key else f"{reason}.")
    return " ".join(sentences)
