"""Adds up each tag of histograms.hlog, and compares every figure with summary.json.

Usage: read_hlog.py HDRHISTOGRAM_JAR RUN_DIR...
"""

import json
import math
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from hdrh.histogram import HdrHistogram  # type: ignore[import-untyped]
from hdrh.log import HistogramLogReader  # type: ignore[import-untyped]

HOUR_NS = 3_600_000_000_000
NANOS_PER_MILLI = 1e6


def totals_by_tag(log: Path) -> dict[str, Any]:
    totals: dict[str, Any] = {}
    reader = HistogramLogReader(str(log), HdrHistogram(1, HOUR_NS, 3))
    while (interval := reader.get_next_interval_histogram()) is not None:
        tag = interval.get_tag()
        if tag not in totals:
            totals[tag] = HdrHistogram(1, HOUR_NS, 3)
        totals[tag].add(interval)
    reader.close()
    return totals


def figures(histogram: Any) -> dict[str, float]:
    nanos = {
        "min": histogram.get_min_value(),
        "mean": histogram.get_mean_value(),
        "max": histogram.get_max_value(),
    }
    for percent in (50, 90, 99, 99.9):
        nanos[f"p{percent}"] = histogram.get_value_at_percentile(percent)
    millis = {name: value / NANOS_PER_MILLI for name, value in nanos.items()}
    return {"count": histogram.get_total_count(), **millis}


def check(run: Path) -> None:
    metrics = json.loads((run / "summary.json").read_text())["metrics"]
    measured = {name for name, metric in metrics.items() if metric["count"] > 0}
    totals = totals_by_tag(run / "histograms.hlog")
    assert {"rtt", "tick", "join_time"} <= measured, f"too little in {measured}"
    assert set(totals) == measured, f"tags and metrics differ: {set(totals) ^ measured}"
    for name, histogram in totals.items():
        for figure, value in figures(histogram).items():
            stated = metrics[name][figure]
            is_same = math.isclose(value, stated, rel_tol=1e-9)
            assert is_same, f"{name}.{figure}: the log has {value}, not {stated}"
    print(f"{run.name}: the log gives every figure of {len(measured)} metrics")


def read_with_java(jar: str, run: Path, *flags: str) -> tuple[int, float] | None:
    """The count and the maximum in milliseconds, as Java's log processor prints them."""
    processor = ["java", "-cp", jar, "org.HdrHistogram.HistogramLogProcessor"]
    command = [*processor, "-i", str(run / "histograms.hlog"), *flags]
    printed = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    found = re.search(r"Max += +([\d.]+), Total count += +(\d+)", printed)
    return (int(found[2]), float(found[1])) if found else None


def check_java(jar: str, run: Path) -> None:
    metrics = json.loads((run / "summary.json").read_text())["metrics"]
    for name in ("rtt", "tick"):
        found = read_with_java(jar, run, "-tag", name)
        assert found, f"Java finds nothing under the tag {name}"
        count, most = found
        assert count == metrics[name]["count"], f"Java counts {count} of {name}"
        assert math.isclose(most, metrics[name]["max"], abs_tol=1e-3), f"{name}.max is {most}"
    assert read_with_java(jar, run) is None, "the manual says that Java needs -tag"
    print(f"{run.name}: Java reads the log, given -tag")


if __name__ == "__main__":
    for folder in sys.argv[2:]:
        check(Path(folder))
        check_java(sys.argv[1], Path(folder))
