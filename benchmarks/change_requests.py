"""Score `build --from` on the requests in benchmarks/changes.

    python benchmarks/change_requests.py SET RESULTS.jsonl [--model NAME]

A change is right if only the expected step differs, and its table has the names and rows of the
gold query's. Finished requests are not run again.
"""

import argparse
import contextlib
import json
import shutil
import tempfile
import time
from pathlib import Path

import duckdb

import lakewright
from lakewright.core.yaml import read_yaml

CASES = Path(__file__).absolute().with_name("changes")


def contents(table):
    names = sorted(table.column_names)
    rows = (row.values() for row in table.select(names).to_pylist())
    return names, sorted([cell(value) for value in row] for row in rows)


def cell(value):
    with contextlib.suppress(TypeError, ValueError):
        return f"{float(value):.9g}"
    return str(value)


def attempt(case, model):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(CASES, folder, dirs_exist_ok=True)
        started, right = time.monotonic(), False
        try:
            record = lakewright.build(case["request"], from_=case["plan"], yes=True, model=model)
        except lakewright.LakewrightError as error:
            record = error.record
        touched = record.change.steps if record.change else []
        if record.status == "succeeded" and touched == [case["step"]]:
            with duckdb.connect() as gold:
                for name in next(step.inputs for step in record.steps if step.id == case["step"]):
                    gold.register(name, record.to_arrow(name))
                wanted = gold.sql(case["query"]).to_arrow_table()
            right = contents(record.to_arrow(case["step"])) == contents(wanted)
        return {
            "request": case["request"],
            "right": right,
            "altered_another": bool(set(touched) - {case["step"]}),
            "seconds": round(time.monotonic() - started, 1),
            "said": [str(n) for n in (record.error, *record.questions, *record.warnings) if n],
            "replies": [reply for exchange in record.exchanges for reply in exchange.replies],
        }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("set", choices=["a", "b"])
    parser.add_argument("results", type=lambda text: Path(text).absolute())
    parser.add_argument("--model")
    arguments = parser.parse_args()
    arguments.results.touch()
    results = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    for case in read_yaml(CASES / "requests.yaml")[arguments.set][len(results) :]:
        results.append(attempt(case, arguments.model))
        with arguments.results.open("a") as file:
            print(json.dumps(results[-1]), file=file)
    right, others = (sum(result[key] for result in results) for key in ("right", "altered_another"))
    print(f"{right} of {len(results)} right; {others} altered another step")


if __name__ == "__main__":
    main()
