"""Run by an installed rulewood, away from the checkout: assess, mine, grow and report on the examples."""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import rulewood as rw

examples = Path(sys.argv[1]).resolve()
package = Path(rw.__file__).parent
assert not package.is_relative_to(examples.parent / "src"), "this is the checkout, not an installation"
assert (package / "py.typed").exists()

log = [examples / "orders.csv", examples / "rules.txt", "--transaction", "order_id", "--item", "product"]
printed = subprocess.run(
    [sys.executable, "-m", "rulewood", "assess", *log], capture_output=True, text=True, check=True
)
counts = [int(row["count"]) for row in csv.DictReader(printed.stdout.splitlines())]

db = rw.from_baskets(examples / "baskets.csv")
rules = rw.assess(db, examples / "rules.txt")
baskets = [
    set(row) for row in csv.reader((examples / "baskets.csv").read_text(encoding="utf-8").splitlines())
]
wholes = [{*x, *y} for x, y in zip(rules["antecedent"], rules["consequent"], strict=True)]
assert counts == rules["count"].tolist() == [sum(whole <= basket for basket in baskets) for whole in wholes]

with tempfile.TemporaryDirectory() as folder:
    mined = rw.significance(db, rw.mine_rules(db, min_count=20))
    for name in ("rules.html", "rules.xlsx"):
        mined.write(Path(folder, name))
    assert len(rw.read_rules(Path(folder, "rules.xlsx"))) == len(mined) > 0

shop = rw.from_log(examples / "orders.csv", transaction="order_id", item="product", keep=["customer"])
assert len(rw.discover(shop, customer="customer").containing("beer")) == 1

table = rw.read_table(examples / "deliveries.csv")
assert (
    rw.TreeClassifier().fit(table.select(["weather", "traffic", "distance_km"]), table["late"]).get_n_leaves()
    > 1
)
print(f"rulewood {rw.__version__} works on Python {sys.version.split()[0]} with {rw.info()['simd']}")
