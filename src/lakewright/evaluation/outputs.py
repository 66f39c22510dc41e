"""An evaluation's figures as files."""

from __future__ import annotations

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakewright.tables import charts


def write_outputs(metrics: Mapping[str, Any], folder: Path) -> list[str]:
    folder.mkdir(parents=True, exist_ok=True)
    rows, paths = (
        metrics["table"],
        [folder / name for name in ("metrics.json", "table.csv", "plot.png")],
    )
    paths[0].write_text(json.dumps(metrics, indent=1), encoding="utf-8")
    with paths[1].open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    rows = [row for row in rows if row.get("difficulty", "all") == "all"]
    title = f"{metrics['kind']}: {metrics['model']}"
    paths[2].write_bytes(
        charts.render(_plot(rows[0]) | {"title": title}, pa.Table.from_pylist(rows), "png")
    )
    return list(map(str, paths))


def _plot(row: Mapping[str, Any]) -> charts.Spec:
    """Accuracy, with its interval, against time; for stability, each task's similarities."""
    name: dict[str, Any] = {"field": next(iter(row)), "type": "nominal"}
    share = {"type": "quantitative", "scale": {"domain": [0, 1]}}
    if "accuracy" in row:
        across = {
            "field": "seconds",
            "type": "quantitative",
            "scale": {"zero": True, "padding": 20},
        }
        middle, low, high, title = "accuracy", "low", "high", "accuracy, with its 95% interval"
    else:
        across, middle, low, high, title = (
            name,
            "mean",
            "minimum",
            "mean",
            "mean similarity, down to the least",
        )
    return {
        "width": 480,
        "encoding": {"x": across, "color": name},
        "layer": [
            {
                "mark": "rule",
                "encoding": {"y": {"field": low, "title": title, **share}, "y2": {"field": high}},
            },
            {
                "mark": {"type": "circle", "size": 120, "opacity": 1},
                "encoding": {"y": {"field": middle, **share}},
            },
        ],
    }
