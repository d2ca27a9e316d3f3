import csv
import io

import rulewood as rw


def test_the_command_gives_what_the_call_does(run, examples):
    found = rw.segments("tickets.csv", "late", k=2)
    status, out, _ = run("segments", "tickets.csv", "--target", "late", "--top", 2, "--dialect", "duckdb")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert (status, [row["conditions"] for row in rows]) == (0, found["conditions"].tolist())
    assert [row["sql"] for row in rows] == found.to_sql(dialect="duckdb")
    assert run("segments", "tickets.csv", "--target", "late", "-k", 2, "-o", "late.json").status == 0
    assert rw.load("late.json").to_arrow() == found.to_arrow()


def test_a_wrong_target_is_named(run, examples):
    status, _, err = run("segments", "tickets.csv", "--target", "lat")
    assert status != 0
    assert "Did you mean 'late'" in err
