"""Results and saved files across platforms.

`exchange.py FOLDER` saves an index, models and results of the examples there. It then checks that what other
platforms saved in the folders beside it opens here, and holds what this platform computes.
"""

import pickle
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

import rulewood as rw

EXAMPLES = Path(__file__).parent.parent / "examples"
TABLE = rw.read_table(EXAMPLES / "deliveries.csv")
FEATURES = TABLE.select(["weather", "traffic", "vehicle", "distance_km"])


def results(db):
    rules = rw.top_rules(db, 40, adjust="basket_size")
    return {
        "discovered": rw.discover(db).to_arrow(),
        "itemsets": rw.mine_itemsets(db, min_count=15, kind="closed").to_arrow(),
        "tested": rw.intervals(db, rw.significance(db, rules), cluster="customer").to_arrow(),
        "permuted": rw.permutation_test(db, rules[:5], rounds=20).to_arrow(),
        "by_store": rw.assess(db, EXAMPLES / "rules.txt", group_by="store").to_arrow(),
    }


@cache
def here():
    columns = {"transaction": "order_id", "item": "product", "keep": ["store", "customer"], "value": "amount"}
    db = rw.from_log(EXAMPLES / "orders.csv", **columns)
    models = {
        "committee": rw.TreeClassifier(trials=3).fit(FEATURES, TABLE["late"]),
        "rule_set": rw.RuleSetClassifier().fit(FEATURES, TABLE["late"]),
        "model_tree": rw.ModelTreeRegressor().fit(FEATURES, TABLE["minutes"]),
    }
    return db, models, results(db)


def assert_same(theirs, ours, what):
    """Counts and text are equal. A float may differ in its last digits, as systems' logarithms do."""
    assert (theirs.schema, len(theirs)) == (ours.schema, len(ours)), what
    assert len(ours), what
    for name in ours.column_names:
        if pa.types.is_floating(ours[name].type):
            np.testing.assert_allclose(theirs[name], ours[name], rtol=1e-9, err_msg=f"{what}, {name}")
        else:
            assert theirs[name] == ours[name], f"{what}, {name}"


def save(folder):
    db, models, tables = here()
    folder.mkdir(parents=True, exist_ok=True)
    db.save(folder / "shop.rwi")
    for name, model in models.items():
        model.save(folder / f"{name}.json")
    (folder / "results.pickle").write_bytes(pickle.dumps(tables))


def check(folder):
    _, models, tables = here()
    saved = pickle.loads((folder / "results.pickle").read_bytes())
    for how, theirs in (("computed", saved), ("from the index", results(rw.load(folder / "shop.rwi")))):
        for name, ours in tables.items():
            assert_same(theirs[name], ours, f"{name}, {how} of {folder.name}")
    for name, ours in models.items():
        theirs = rw.load(folder / f"{name}.json")
        assert theirs.to_text() == ours.to_text(), f"{name} of {folder.name}"
        predictions = (pa.table({"prediction": model.predict(FEATURES)}) for model in (theirs, ours))
        assert_same(*predictions, f"{name} of {folder.name}")
    print(f"{sys.platform} ({rw.info()['simd']}) agrees with the files of {folder.name}")


own = Path(sys.argv[1])
save(own)
for folder in sorted(set(own.parent.iterdir()) - {own}):
    check(folder)
