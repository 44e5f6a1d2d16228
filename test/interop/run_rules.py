"""Prints the Sigma rules that fire on a file of events, as compiled by pySigma to SQLite.

run_rules.py SIEM_FOLDER ENCODING EVENTS: the events are watched until ten minutes after the last.
"""
import json
import sqlite3
import sys
from datetime import datetime
from pathlib import Path

from sigma.backends.sqlite import sqliteBackend
from sigma.collection import SigmaCollection
from sigma.processing.pipeline import ProcessingPipeline

folder, encoding, path = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
TIME = {"json": "observed_at", "ocsf": "time", "ecs": "@timestamp"}[encoding]


def flat(value, prefix=""):
    for key, member in value.items():
        if isinstance(member, dict):
            yield from flat(member, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(member) if isinstance(member, list) else member


events = [dict(flat(json.loads(line))) for line in path.read_text(encoding="utf-8").splitlines()]
for event in events:
    time = event.get("record.timestamp", event[TIME])
    event["seconds"] = time / 1000 if encoding == "ocsf" else datetime.fromisoformat(time).timestamp()
columns = sorted({name for event in events for name in event})
database = sqlite3.connect(":memory:")
database.execute(f"CREATE TABLE logs ({', '.join(f'`{name}`' for name in columns)})")
rows = [[event.get(name) for name in columns] for event in events]
database.executemany(f"INSERT INTO logs VALUES ({', '.join('?' * len(columns))})", rows)


def fires(query):
    """A SIEM knows a field that no event has had yet, and SQLite must be told."""
    try:
        return database.execute(query).fetchone() is not None
    except sqlite3.OperationalError as error:
        problem, _, name = str(error).partition(": ")
        if problem != "no such column":
            raise
        database.execute(f"ALTER TABLE logs ADD COLUMN `{name.removeprefix('logs.')}`")
        return fires(query)


fired = []
for rule in sorted(folder.glob("rules/*.yml")):
    mapping = folder / "pipelines" / f"{encoding}.yml"
    backend = sqliteBackend(
        None if encoding == "json" else ProcessingPipeline.from_yaml(mapping.read_text()),
        timestamp_field="seconds",
        timestamp_format="unix",
        observation_end=max(event["seconds"] for event in events) + 600,
    )
    (query,) = backend.convert(SigmaCollection.from_yaml(rule.read_text()))
    if fires(query.replace("<TABLE_NAME>", "logs")):
        fired.append(rule.stem)
print(json.dumps(fired))
