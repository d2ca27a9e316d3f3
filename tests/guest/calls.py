"""Every public call that reads, counts or searches, on seeded data, with its answer as plain values."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import rulewood as rw

RULES = [([0], [1]), ([0, 2], [3]), ([1, 4, 5], [6])]


@cache
def matrix(n, n_items=8, rate=0.4):
    return np.random.default_rng(0).random((n, n_items)) < rate


@cache
def log(n, n_items=8, rate=0.4):
    orders, items = np.nonzero(matrix(n, n_items, rate))
    return pa.table({"order": orders, "item": items, "store": orders % 3, "customer": orders % 50})


def from_log(table, **options):
    return rw.from_log(table, transaction="order", item="item", keep=["store", "customer"], **options)


def _through_a_file(make):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return rw.assess(make(Path(folder, "index")), RULES)


def _tree(name, db, options):
    columns = matrix(len(db)).astype(float)
    model = getattr(rw, name)(max_depth=3, n_jobs=options.get("n_jobs"))
    return model.fit(columns[:, 1:], columns[:, :3].sum(axis=1)).node_table()


CALLS = {
    "from_baskets": lambda db, **o: repr(rw.from_baskets([["a", "b"], ["b"]] * (len(db) // 2), **o)),
    "from_log": lambda db, **o: repr(from_log(log(len(db)), **o)),
    "from_log_out": lambda db, **o: _through_a_file(lambda path: from_log(log(len(db)), out=path, **o)),
    "from_onehot": lambda db, **o: repr(rw.from_onehot(matrix(len(db)), **o)),
    "from_table": lambda db, **o: rw.from_table(log(len(db)), target="store", **o).items,
    "save_and_load": lambda db, **o: _through_a_file(lambda path: db.save(path) or rw.load(path)),
    "filter": lambda db, **o: repr(db.filter(pc.field("store") == 1, **o)),
    "tidset": lambda db, **o: rw.tidset(db, [0, 1, 2], **o).tolist(),
    "assess": lambda db, **o: rw.assess(db, RULES, **o),
    "assess_groups": lambda db, **o: rw.assess(db, RULES, group_by="store", distinct="customer", **o),
    "assess_itemsets": lambda db, **o: rw.assess_itemsets(db, [[0, 1], [2, 3, 4]], **o),
    "generalized_lift": lambda db, **o: rw.generalized_lift(db, [[0, 1, 2, 3]], **o),
    "improvement": lambda db, **o: rw.improvement(db, RULES, **o),
    "significance": lambda db, **o: rw.significance(db, RULES, against="generalizations", **o),
    "adjust": lambda db, **o: rw.significance(db, RULES, adjust=["basket_size", "store"], **o),
    "discover": lambda db, **o: rw.discover(db, customer="customer", **o),
    "intervals": lambda db, **o: rw.intervals(db, RULES, measure="lift", cluster="customer", **o),
    "permutation_test": lambda db, **o: rw.permutation_test(db, RULES, rounds=2, **o),
    "compare": lambda db, **o: rw.compare(
        db.filter(pc.field("store") == 1), db.filter(pc.field("store") != 1), RULES, **o
    ),
    "mine_itemsets": lambda db, **o: rw.mine_itemsets(db, min_support=0.05, kind="closed", **o),
    "mine_rules": lambda db, **o: rw.mine_rules(db, min_support=0.05, **o),
    "top_rules": lambda db, **o: rw.top_rules(db, 5, **o),
    "id3": lambda db, **o: _tree("ID3Classifier", db, o),
    "c45": lambda db, **o: _tree("C45Classifier", db, o),
    "sdr": lambda db, **o: _tree("SDRRegressor", db, o),
}


def answer(name, db, **options):
    result = CALLS[name](db, **options)
    # As text, in which NaN equals itself.
    return repr(pa.table(result).to_pydict() if hasattr(result, "__arrow_c_stream__") else result)


def answers(db, **options):
    return {name: answer(name, db, **options) for name in CALLS}


def in_a_new_process(function, *arguments, **options):
    """Runs a function of a test module in a fresh interpreter, which must end well; returns its streams."""
    script = f"from {function.__module__} import {function.__name__} as run; run(*{arguments!r})"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", script], cwd=root, text=True, timeout=600, **streams)
    assert done.returncode == 0, (done.stdout, done.stderr)
    return done
