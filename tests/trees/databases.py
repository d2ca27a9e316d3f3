"""Real databases for the SQL tests.

`select(table, expression)` gives a value for each row. `select.exported(columns, rows)` makes a table from
SQL, and gives the database's own text export of it, and a function from an expression to its values there.

The servers are started in a temporary folder and listen only on a socket there.
"""

import contextlib
import datetime
import json
import math
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest


def quoted(name, mark='"'):
    return mark + name.replace(mark, mark * 2) + mark


def rows_of(table):
    return enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True))


def numbered(table):
    return table.add_column(0, "position", pa.array(range(len(table))))


def sql_type(kind, **names):
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_timestamp(kind):
        return names["zoned" if kind.tz else "timestamp"]
    common = {"bool": "BOOLEAN", "int64": "BIGINT", "double": "DOUBLE PRECISION", "date32[day]": "DATE"}
    return {**common, **names}[str(kind)]


@contextlib.contextmanager
def sqlite():
    def select(table, expression):
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            columns = ", ".join(f"{quoted(name)} COLLATE NOCASE" for name in table.column_names)
            database.execute(f"CREATE TABLE t ({columns})")
            rows = [
                [cell.isoformat() if isinstance(cell, datetime.date) else cell for cell in row]
                for _, row in rows_of(table)
            ]
            database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.num_columns)})", rows)
            return [value for (value,) in database.execute(f"SELECT {expression} FROM t")]

    def exported(columns, rows):
        # SQLite's shell imports a file into a new table as text.
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.executescript(f"CREATE TABLE t ({columns}); INSERT INTO t VALUES {rows};")
            found = database.execute("SELECT * FROM t")
            names = [column[0] for column in found.description]
            cells = [["" if cell is None else str(cell) for cell in row] for row in found]
        text = "".join(",".join(row) + "\n" for row in [names, *cells])
        return text, partial(select, pa.table(list(map(list, zip(*cells, strict=True))), names=names))

    select.exported = exported
    yield select


@contextlib.contextmanager
def duck():
    with duckdb.connect(config={"threads": 1, "default_collation": "nocase"}) as database:

        def select(table, expression):
            database.register("t", table)
            return [value for (value,) in database.execute(f"SELECT {expression} FROM t").fetchall()]

        def exported(columns, rows):
            columns = re.sub(r"TIME\(\d\)", "TIME", columns)
            database.execute(f"CREATE OR REPLACE TABLE own ({columns}); INSERT INTO own VALUES {rows}")
            with tempfile.TemporaryDirectory() as folder:
                database.table("own").write_csv(f"{folder}/own.csv")
                text = Path(folder, "own.csv").read_text(encoding="utf-8")
            return text, lambda sql: [row[0] for row in database.execute(f"SELECT {sql} FROM own").fetchall()]

        select.exported = exported
        yield select


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed")


@contextlib.contextmanager
def serving(command, client, **settings):
    """Starts the server, and gives a function that sends a script through its client."""

    def send(script, check=True):
        done = subprocess.run(
            client, input=script.encode(), capture_output=True, timeout=120, env={"LC_ALL": "C.UTF-8"}
        )
        assert not (check and done.returncode), done.stderr.decode()[-600:]
        return done.stdout.decode()

    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **settings
    ) as server:
        try:
            deadline = time.monotonic() + 120
            while not send("SELECT 1;", check=False):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield send
        finally:
            server.terminate()


@contextlib.contextmanager
def postgresql():
    initdb = Path(program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))).resolve()
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL refuses to run as root.
        settings = {"cwd": folder, "env": {}, "user": "nobody" if os.geteuid() == 0 else None}
        if settings["user"]:
            shutil.chown(folder, settings["user"])
        subprocess.run(
            [initdb, "-NU", "test", "-E", "UTF8", "-A", "trust", "data"],
            check=True,
            capture_output=True,
            **settings,
        )
        server = [initdb.with_name("postgres"), "-FD", "data", "-k", folder, "-h", "", "-c", "jit=off"]
        client = [
            program("psql", initdb.parent),
            "-XAtq",
            "-v",
            "ON_ERROR_STOP=1",
            "-h",
            folder,
            "-U",
            "test",
            "postgres",
        ]
        with serving(server, client, **settings) as send:

            def select(table, expression):
                names = {"string": "TEXT", "float": "REAL", "timestamp": "TIMESTAMP", "zoned": "TIMESTAMPTZ"}
                columns = ", ".join(
                    f"{quoted(field.name)} {sql_type(field.type, **names)}"
                    for field in numbered(table).schema
                )
                lines = (
                    ",".join("" if cell is None else quoted(str(cell)) for cell in (at, *row))
                    for at, row in rows_of(table)
                )
                script = [
                    f"SET timezone = 'Asia/Tokyo'; CREATE TEMP TABLE t ({columns}); COPY t FROM STDIN CSV;",
                    *lines,
                    "\\.",
                    f"SELECT json_agg({expression} ORDER BY position) FROM t;",
                ]
                return json.loads(send("\n".join(script)))

            def exported(columns, rows):
                made = f"CREATE TEMP TABLE t ({columns}); INSERT INTO t VALUES {rows};"
                text = send(f"{made} COPY t TO STDOUT CSV HEADER;")
                return text, lambda sql: json.loads(send(f"{made} SELECT json_agg({sql}) FROM t;"))

            select.exported = exported
            yield select


@contextlib.contextmanager
def mysql():
    def cell_text(cell):
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            return "NULL"
        if isinstance(cell, datetime.datetime) and cell.tzinfo:
            cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
        return (
            f"_utf8mb4 X'{str(cell).encode().hex()}'" if isinstance(cell, str | datetime.date) else repr(cell)
        )

    server = Path(program("mysqld", Path(__file__).parents[2] / "build/mysql/bin")).resolve()
    if server.name != "mysqld":
        pytest.skip("this mysqld is MariaDB")
    client = program("mysql", server.parent)
    with tempfile.TemporaryDirectory() as folder:
        socket = ["--no-defaults", f"--socket={folder}/socket"]
        server = [server, *socket, f"--datadir={folder}/data", "--user=root", "--performance-schema=OFF"]
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        server += ["--skip-networking", "--mysqlx=OFF", "--skip-log-bin"]
        client = [
            client,
            *socket,
            "--protocol=socket",
            "--user=root",
            "-NB",
            "--binary-mode",
            "--default-character-set=utf8mb4",
        ]
        with serving(server, client) as send:
            send("CREATE DATABASE d CHARACTER SET utf8mb4;")

            def select(table, expression):
                names = {
                    "string": "TEXT",
                    "float": "FLOAT",
                    "timestamp": "DATETIME(6)",
                    "zoned": "DATETIME(6)",
                }
                columns = ", ".join(
                    f"{quoted(field.name, '`')} {sql_type(field.type, **names)}"
                    for field in numbered(table).schema
                )
                rows = ", ".join(f"({', '.join(map(cell_text, (at, *row)))})" for at, row in rows_of(table))
                script = f"CREATE TEMPORARY TABLE d.t ({columns}); INSERT INTO d.t VALUES {rows};"
                return values(script, expression, "ORDER BY position")

            def values(made, expression, order=""):
                found = send(f"{made} SELECT HEX(JSON_ARRAY({expression})) FROM d.t {order};")
                return [json.loads(bytes.fromhex(line))[0] for line in found.split()]

            def exported(columns, rows):
                made = f"CREATE TEMPORARY TABLE d.t ({columns}); INSERT INTO d.t VALUES {rows};"
                header = "\t".join(column.split()[0] for column in columns.split(", "))
                text = send(f"{made} SELECT * FROM d.t;").replace("NULL", "")
                return f"{header}\n{text}", partial(values, made)

            select.exported = exported
            yield select


@contextlib.contextmanager
def spark():
    builder = pytest.importorskip("pyspark.sql").SparkSession.builder.master("local[1]")
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    }
    with builder.config(map=settings).getOrCreate() as session, tempfile.TemporaryDirectory() as folder:

        def select(table, expression):
            pytest.importorskip("pyarrow.parquet").write_table(table, f"{folder}/t.parquet")
            session.read.parquet(f"{folder}/t.parquet").createOrReplaceTempView("t")
            return [value for (value,) in session.sql(f"SELECT {expression} FROM t").collect()]

        yield select


DATABASES = {"sqlite": sqlite, "duckdb": duck, "postgresql": postgresql, "mysql": mysql, "spark": spark}
