"""Runs the query on standard input in DuckDB, and prints its rows as JSON."""

import json
import sys
from pathlib import Path

import duckdb
import duckdb_extension_avro

[extension] = Path(duckdb_extension_avro.__file__).parent.rglob("avro.duckdb_extension")
database = duckdb.connect(config={"autoinstall_known_extensions": False})
database.load_extension(str(extension))
print(json.dumps(database.sql(sys.stdin.read()).fetchall()))
