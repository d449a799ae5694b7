# /// script
# dependencies = ["python-dateutil>=2.8"]
# ///
"""Reports how long jobs took, from a log in which every service spells time its own way.

    glovebox run examples/latency/latency.py --file examples/latency/jobs.csv

The header above gets dateutil installed. The script itself runs with no network.
"""

import csv
import math
from datetime import datetime, timezone

from dateutil import parser

HOUR = 3600
ZONES = {"EST": -5 * HOUR, "PST": -8 * HOUR, "CET": HOUR}


def moment(text: str) -> datetime:
    """A time with no zone is taken for UTC, and a bare number for Unix seconds."""
    if text.strip().replace(".", "", 1).isdigit():
        return datetime.fromtimestamp(float(text), timezone.utc)
    parsed: datetime = parser.parse(text, tzinfos=ZONES)
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=timezone.utc)


def percentile(ordered: list[float], rank: int) -> float:
    """The nearest-rank method, whose answer is always a value that occurred."""
    return ordered[math.ceil(rank * len(ordered) / 100) - 1]


seconds = []
with open("jobs.csv", encoding="utf-8-sig", newline="") as log:
    for row in csv.DictReader(log):
        try:
            seconds.append((moment(row["finished"]) - moment(row["started"])).total_seconds())
        except ValueError:
            print(f"skipped {row['job']}: cannot read {row['started']!r} to {row['finished']!r}")

seconds.sort()
print(f"{len(seconds)} jobs")
for rank in (50, 95, 99):
    print(f"p{rank} {percentile(seconds, rank):g} s")
