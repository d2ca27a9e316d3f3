"""What the command says, where, and with which status."""

import io
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import rulewood as rw
from rulewood._cli import main

pytestmark = pytest.mark.usefixtures("examples")

COMMAND = [sys.executable, "-m", "rulewood"]
LOG = "--transaction order_id --item product"


def assert_refused(outcome, message):
    assert (outcome.status, outcome.out) == (2, "")
    (line,) = outcome.err.splitlines()
    assert line.startswith("rulewood: error: ")
    assert message in line


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rules absent.csv", "--min-support F, --min-count N or --top K"),
        ("rules absent.csv --min-sup 0.1", "did you mean --min-support?"),
        ("rules absent.csv --min-support 5", "--min-support must be"),
        ("rules absent.csv --min-support x", "--min-support"),
        ("rules absent.csv --min-support 0.1 --min-count 3", "not allowed with"),
        ("rules absent.csv --min-count 3 --rank-by lift", "--rank-by applies only with --top"),
        ("rules absent.csv --top 0", "--top must be"),
        ("rules absent.csv --top 5 --n-jobs 0", "--n-jobs must be"),
        ("rules absent.csv --top 5 --sort lifts", "Did you mean 'lift'"),
        ("rules absent.csv --top 5 --measures zang", "Did you mean 'zhang'"),
        ("rules absent.csv --top 5 --ascending", "only with --sort"),
        ("rules absent.csv --top 5 -o out.doc", ".csv"),
        ("rules absent.csv --top 5 -o nowhere/out.csv", "does not exist"),
        ("rules absent.csv --top 5 --plot out.csv", ".png"),
        ("rules absent.csv --top 5 --plot out.png --plot-x lifts", "Did you mean 'lift'"),
        ("rules absent.csv --top 5 --plot-kind graph", "only with --plot"),
        ("rules absent.csv --top 5 --item product", "--transaction"),
        ("rules absent.csv --top 5 --onehot --table", "not allowed with"),
        ("rules absent.csv --top 5 --target late", "only with --table"),
        ("rules absent.csv --top 5 --table --bins x=a", "cuts are numbers"),
        ("rules absent.csv --top 5 --table --bins 3 --bins x=1", "once per column"),
        ("rules absent.csv --top 5 --keep store", "only with a log"),
        ("itemsets absent.csv --min-count 2 --kind shut", "--kind must be"),
        ("lift absent.csv itemsets.txt -q 0", "-q must be"),
        ("assess absent.csv rules.txt --level 95", "--level must be"),
        ("assess absent.csv rules.txt --correction best", "--correction must be"),
        ("assess absent.csv rules.txt --seed 1", "only with --intervals"),
        ("assess absent.csv rules.txt --group-by store", "only with a log"),
        ("assess absent.csv lost.txt", "lost.txt"),
        ("assess - -", "only once"),
        ("compare absent.csv absent.csv rules.txt --alpha 2", "--alpha must be"),
        ("index absent.csv -o .", "folder"),
        ("mine absent.csv", "there is no command mine"),
    ],
)
def test_bad_options_are_refused_before_the_data_is_read(run, command, message):
    assert_refused(run(*shlex.split(command)), message)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rules absent.csv --top 5", "absent.csv"),
        ("rules baskets.csv --top 5 --rank-by lift", "--min-support"),
        (f"assess orders.csv rules.txt {LOG} --group-by store --improvement", "--group-by"),
        ("rules orders.csv --top 5 --transaction order --item product", "Did you mean 'order_id'"),
        ("rules baskets.csv --min-count 1 --max-results 10", "--max-size"),
        ("rules baskets.csv --top 5 --encoding klingon", "klingon"),
        ("rules baskets.csv --top 5 -o ./baskets.csv", "overwritten"),
        ("index baskets.csv -o baskets.csv", "overwritten"),
        ("tree deliveries.csv --target late -o x.png --plot x.png", "one file"),
        ("index baskets.csv -o -", "needs a file"),
        ("assess baskets.csv baskets.csv", "baskets.csv"),
    ],
)
def test_bad_input_is_one_message(run, command, message):
    assert_refused(run(*shlex.split(command)), message)


def test_an_index_takes_no_shape(run):
    rw.from_baskets("baskets.csv").save("b.rwi")
    assert_refused(run("rules", "b.rwi", "--top", 5, "--onehot"), "saved index")


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert_refused(run("rules", "absent.csv", "--top", 5, "--plot", "out.png"), "pip install matplotlib")


@pytest.mark.parametrize(
    ("failure", "status", "said"),
    [
        (KeyboardInterrupt(), 130, ""),
        (MemoryError(), 1, "rulewood: error: out of memory"),
        (PermissionError(13, "Permission denied", "a.csv"), 2, "rulewood: error: a.csv: Permission denied"),
    ],
)
def test_failures_outside_the_input(run, monkeypatch, failure, status, said):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr("rulewood._cli.data.read", fail)
    outcome = run("rules", "baskets.csv", "--top", 5)
    assert (outcome.status, outcome.err.strip().partition(". ")[0]) == (status, said)


def test_a_warning_is_one_plain_line(run):
    Path("typo.txt").write_text("{bred} => {milk}\n")
    status, out, err = run("assess", "baskets.csv", "typo.txt", "--significance", "--improvement")
    (line,) = err.splitlines()
    assert (status, len(out.splitlines())) == (0, 2)
    assert line.startswith("rulewood: warning: ")
    assert "'bread'" in line


@pytest.mark.parametrize(
    ("baskets", "command", "hint"),
    [
        ("a\nb\nc\nd\n", "itemsets --min-support 0.5", "best support is 0.25 (1 of 4 transactions)"),
        (
            "a\nb\nc\nd\n",
            "rules --min-support 0.5",
            "0.25 (1 of 4 transactions) for one item, and no transaction",
        ),
        ("a,b\na,b\na\n", "rules --min-count 3", "0.6666 (2 of 3 transactions) for a rule."),
        ("a,b\na,b\na\n", "rules --min-count 2 --min-lift 2", "loosen the other limits"),
    ],
)
def test_an_empty_result_has_its_header_and_a_hint(run, baskets, command, hint):
    Path("few.csv").write_text(baskets)
    status, out, err = run(*command.split(), "few.csv")
    assert (status, len(out.splitlines())) == (0, 1)
    assert hint in err


def test_a_terminal_gets_aligned_rows(run, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    header, *rows = run("assess", "baskets.csv", "rules.txt").out.splitlines()
    assert rows[0].index("{milk}") == rows[1].index("{crisps}") == header.index("consequent")


def test_output_that_is_closed_or_cannot_encode_an_item(monkeypatch):
    Path("tea.csv").write_text("thé,jam\n", encoding="utf-8")
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    terminal.isatty = lambda: True
    for stream in (None, terminal):
        monkeypatch.setattr(sys, "stdout", stream)
        assert main(["itemsets", "tea.csv", "--min-count", "1"]) == 0
    assert rb"th\xe9" in terminal.buffer.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "also"),
    [
        ("--help", {"numpy", "pyarrow"}),
        ("discover orders.csv", set()),
        ("tree deliveries.csv --target late", set()),
    ],
)
def test_a_command_loads_nothing_heavy_that_it_does_not_need(line, also):
    program = "import sys; from rulewood._cli import main; print('loaded', main(), *sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program, *line.split()], text=True)
    status, *loaded = printed.rpartition("loaded ")[2].split()
    assert status == "0"
    assert not {"pandas", "joblib", "scipy", "sklearn", "matplotlib", *also} & set(loaded)


@pytest.mark.slow
@pytest.mark.every_platform
def test_a_pipe_gets_utf8_whatever_the_locale():
    Path("t.csv").write_text("city,y\n" + "Łódź,a\nOslo,b\n" * 9, encoding="utf-8")
    command = [*COMMAND, "tree", "t.csv", "--target", "y", "--dialect", "sqlite"]
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "'Łódź'".encode() in subprocess.check_output(command, env=environment)


@pytest.mark.slow
@pytest.mark.every_platform
def test_a_closed_pipe_ends_quietly():
    command = [*COMMAND, "rules", "baskets.csv", "--min-count", "15"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"antecedent,consequent,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_an_instruction_set_that_the_cpu_lacks():
    environment = {**os.environ, "RULEWOOD_SIMD": "abacus"}
    done = subprocess.run([*COMMAND, "info"], env=environment, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "RULEWOOD_SIMD is 'abacus'" in done.stderr
