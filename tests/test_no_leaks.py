"""A secret, however it is typed, is in no record, log, report, error, prompt or pipeline."""

import contextlib
import json
from pathlib import Path

import pytest

import lakewright
from lakewright.core import credentials, secrets
from lakewright.mcp import ToolError, Tools
from tests.support import asking, building
from tests.support.tools import Responding, Scripted, failure, judged, plan, step, use, write
from tests.support.web import serve

SECRET = "Zq7xK2mW9v"
PLACES = [
    *(
        (f"http://HOST/x?{name}={SECRET}&limit=5", {})
        for name in ("key", "X-Amz-Signature", "hmac")
    ),
    (f"http://{SECRET}@HOST/x", {}),
    (f"http://{SECRET}:@HOST/x", {}),
    ("http://HOST/x", {"headers": {"X-Shop": SECRET}}),
    ("http://HOST/x", {"params": {"appid": SECRET}}),
    (f"postgresql://127.0.0.1:9/d?sslpassword={SECRET}", {}),
    (f"host=127.0.0.1 port=9 password='a {SECRET}'", {}),
    (f"postgresql://me@corp:p@ss {SECRET}@127.0.0.1:9/d", {}),
    (f"jdbc:mysql://127.0.0.1:9/d?user=me&password={SECRET}", {}),
    (f"Server=db;Uid=me;Pwd={SECRET};", {}),
]


def all_written():
    files = (path for path in Path().rglob("*") if path.is_file() and path.name != "plan.yaml")
    return "\n".join(path.read_text(errors="replace") for path in files)


@pytest.mark.parametrize(("source", "options"), PLACES)
@pytest.mark.parametrize("works", [True, False])
def test_a_typed_secret_is_written_nowhere(source, options, works):
    said = []
    with serve(lambda request: [{"id": 1}] if works else (404, "no")) as (url, seen):
        source = source.replace("http://HOST", url).replace("HOST", url.removeprefix("http://"))
        what = plan(
            step("t", "extract", source=source, table="x", options=options),
            step("s", "load", "t", destination="o.csv"),
        )
        write("plan.yaml", json.dumps(what))
        for call in (
            lambda: lakewright.copy(source, "out.csv", options=options),
            lambda: lakewright.compile("plan.yaml", "pipeline.yaml"),
            lambda: lakewright.check("plan.yaml"),
            lambda: lakewright.run("plan.yaml"),
            lambda: lakewright.runs("last", report="report.html"),
        ):
            secrets._hidden.clear()  # as in a new process
            try:
                said.append(call().to_json())
            except lakewright.LakewrightError as error:
                said += [str(error), error.record and error.record.to_json()]
    assert SECRET not in str(said) + all_written()
    assert not (source.startswith("http") and works) or (seen and Path("out.csv").exists())


@pytest.mark.parametrize("source", [s for s, options in PLACES if not options and "p@ss" not in s])
def test_a_secret_in_a_request_reaches_no_prompt(source):
    model = Responding(lambda prompt: "")
    with contextlib.suppress(lakewright.LakewrightError):
        lakewright.build(
            f"copy {source.replace('HOST', '127.0.0.1:9')} to out.csv, please", model=model
        )
    assert model.prompts and SECRET not in str(model.prompts) + all_written()


@pytest.mark.parametrize(
    "location",
    [
        "https://h.example/x?limit=50&city=Oslo&since=2025-01-01T10:00:00Z&fields=id,total_2",
        "https://h.example:8443/people/a@b.example",
        "postgresql://me@db:5432/shop?sslmode=verify-full&sslrootcert=/etc/ca.pem",
        "mongodb://db/shop?authSource=admin&replicaSet=rs0",
        "ssh://git@h.example/repo.git",
        "s3://bucket/year=2025/key=a1b2/",
    ],
)
def test_what_is_known_to_be_no_secret_stays_readable(location):
    assert secrets.redact(location) == secrets.lift_url(location) == location


def test_a_password_with_odd_characters_connects(postgresql):
    postgresql.sql(
        "create table t (id int)",
        """create role "me@corp" login password 'a b@c/d' in role pg_read_all_data""",
    )
    source = postgresql.location.replace("postgres@", "me@corp:a b@c/d@")
    assert (
        lakewright.peek(source).status
        == lakewright.run(plan(step("t", "extract", source=source))).status
        == "succeeded"
    )


def test_columns_of_credentials_are_known_by_how_their_names_end():
    held = [
        "password_hash",
        "apiKey",
        "API_KEY",
        "refresh_token",
        "client secret",
        "hashed_password",
    ]
    other = [
        "password_changed_at",
        "token_count",
        "customer_key",
        "has_password",
        "passenger",
        "hash",
    ]
    assert list(filter(credentials.is_credential_column, held + other)) == held


@pytest.fixture
def users():
    building.settings()
    return write("users.csv", f"id,city,api_key\n1,Oslo,{SECRET}\n2,Rome,{SECRET}x\n")


@pytest.mark.parametrize(
    "query",
    [
        "select * from users",
        "select upper(api_key) as shout from users",
        "select users as whole from users",
        "select to_json(u) as whole from users u",
        "select c from users u(a, b, c)",
        "select api_key::int from users",
    ],
)
def test_a_column_of_credentials_is_shown_to_no_model(users, query):
    looks = [use("describe", tables=["users"]), use("probe", query=query)]
    model = Scripted(looks, asking.move(asking.sql("select city from users")), small=False)
    lakewright.ask("Which cities?", sources=users, model=model, planner="iterative")
    assert "Oslo" in model.prompts[0] and SECRET.lower() not in str(model.prompts).lower()
    steps = [step("users", "extract", source=users), step("q", "sql", "users", query=query)]
    tools = Tools([users], False, None, None, None)
    try:
        reply = tools.run_plan(json.dumps(plan(*steps)))
    except ToolError as error:
        reply = error
    assert SECRET.lower() not in f"{reply} {tools.peek(users)}".lower()


def test_nor_in_a_notebook_nor_row_by_row(users):
    looks = [
        use("run_cell", code="print(users.T); users.values"),
        use("run_cell", code="int(users.iloc[0, 2])"),
    ]
    model = Scripted(
        looks,
        use("finish", code="other = users.melt()"),
        use("finish", code="len(other)"),
        small=False,
    )
    lakewright.notebook(["Melt.", "Count."], sources=users, model=model)
    judge = Responding(lambda prompt: judged(prompt, lambda row: {"big": True}))
    ask = step("j", "llm_rows", "t", instruction="Big?", columns={"big": "boolean"})
    lakewright.run(plan(step("t", "extract", source=users), ask), model=judge)
    for prompts in (model.prompts, judge.prompts):
        assert "Oslo" in str(prompts) and SECRET not in str(prompts)


def test_a_column_that_only_looks_like_credentials_can_be_shared(users):
    write("lakewright.toml", 'embeddings = false\nshared_columns = ["api_key"]')
    model = Scripted(use("decline", missing="x"), small=False)
    failure(lakewright.ask, "Which keys?", sources=users, model=model, planner="iterative")
    assert SECRET in model.prompts[0]
