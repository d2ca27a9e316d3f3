"""A random source, transforms and options give brute force's answer, or a refusal that names the clash."""

import os
import pickle
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import rulewood as rw
from tests.combinations.plain_shop import KEPT, PRODUCTS, Shop, random_log
from tests.distributed.conftest import client, cluster  # noqa: F401
from tests.results.tables import assert_same

ROUNDS = int(os.environ.get("RULEWOOD_FUZZ", 1))


def one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


class Case:
    def __init__(self, seed, source, folder):
        self.rng = rng = np.random.default_rng(seed)
        rows = random_log(rng)
        self.shop, self.values, self.clashes = Shop.of(rows), one_of(rng, True, True, False), {}
        shape = {
            "transaction": "trip",
            "item": "sku",
            "keep": KEPT,
            "value": "amount" if self.values else None,
        }
        log = pa.Table.from_pylist(rows)
        if source == "cluster":
            self.db = rw.distributed.from_log(log, **shape).with_items(PRODUCTS, label="name")
            return
        if source == "joined":
            parts = (log.filter(half) for half in (pc.field("trip") < 9, pc.field("trip") >= 9))
            parts = [rw.from_log(part, **shape).with_items(PRODUCTS, label="name") for part in parts]
            self.db = rw.concat(parts, out=one_of(rng, None, folder / "joined.rwi"))
        else:
            out = folder / "log.rwi" if source == "saved" else None
            self.db = rw.from_log(log, **shape, out=out).with_items(PRODUCTS, label="name")
        self._transform()
        if source == "saved":
            self.db.save(folder / "transformed.rwi")
            self.db = rw.load(folder / "transformed.rwi")
        if rng.random() < 0.2:
            self.db = pickle.loads(pickle.dumps(self.db))

    def _transform(self):
        rng = self.rng
        if rng.random() < 0.3:
            self.db, self.shop = (
                self.db.filter(pc.field("day") > 1),
                self.shop.where(lambda trip: trip["day"] > 1),
            )
        if (keep_items := one_of(rng, None, None, False, True)) is not None:
            self.db, self.shop = (
                self.db.roll_up("aisle", keep_items=keep_items),
                self.shop.roll_up(keep_items),
            )
            self.clashes |= {"basket_size": "keep_items"} if keep_items else {}
        if rng.random() < 0.3:
            item = one_of(rng, *self.shop.items)
            self.db, self.shop = self.db.with_absent(item), self.shop.with_absent(item)
            self.clashes |= {"basket_size": "with_absent"}
        if rng.random() < 0.3:
            self.db, self.shop = self.db.with_next(by="card", time="day", within=2), self.shop.with_next(2)

    def adjust(self):
        return one_of(
            self.rng, None, None, ["basket_size"], ["store"], ["store", "basket_size"], ["card", "store"]
        )

    def answer(self, call, *arguments, **options):
        """None where the call is rightly refused."""
        used = {name for name, value in options.items() if value} | set(options.get("adjust") or ())
        for name in used & self.clashes.keys():
            with pytest.raises(rw.InputError, match=f"(?s)(?=.*{self.clashes[name]})(?=.*{name})"):
                call(self.db, *arguments, **options)
            return None
        return call(self.db, *arguments, **options)

    def check_columns(self, table, group_by=(), **options):
        for row in table.to_arrow().to_pylist():
            shop = self.shop.where(lambda trip, row=row: all(trip[name] == row[name] for name in group_by))
            expected = shop.columns(row["antecedent"], row["consequent"], values=self.values, **options)
            assert {name: row[name] for name in expected} == pytest.approx(expected, nan_ok=True), row


def check_assess(case):
    rng, shop = case.rng, case.shop
    picks = [rng.permutation(shop.items)[: rng.integers(2, 4)].tolist() for _ in range(4)]
    options = {
        "adjust": case.adjust(),
        "weight": one_of(rng, None, "weight"),
        "distinct": one_of(rng, None, None, "card"),
    }
    group_by = one_of(rng, None, ["store"], ["store", "card"])
    table = case.answer(rw.assess, [(items[1:], items[:1]) for items in picks], group_by=group_by, **options)
    if table is not None:
        assert len(table) == 4 * len({tuple(trip[name] for name in group_by or ()) for trip in shop.trips})
        case.check_columns(table, group_by or (), **options)
        tested = rw.significance(case.db, table, adjust=options["adjust"])
        case.check_columns(tested, group_by or (), **options)
    return table


def check_mining(case):
    rng, shop = case.rng, case.shop
    limits = one_of(rng, {}, {}, {"across": "aisle"}, {"within": "aisle"})
    options = {"adjust": case.adjust(), "distinct": one_of(rng, None, None, "card")}
    table = case.answer(rw.mine_rules, min_count=3, max_size=3, **limits, **options)
    if table is None:
        return None
    assert sorted(zip(table["antecedent"], table["consequent"], strict=True)) == sorted(
        shop.rules(3, **limits)
    )
    case.check_columns(table[:: max(1, len(table) // 10)], **options)
    if isinstance(case.db, rw.Transactions):
        rank_by = one_of(
            rng, "leverage", "lift", *["basket_value", "items_value", "consequent_value"] * case.values
        )
        best = rw.top_rules(case.db, 5, rank_by=rank_by, min_count=3, max_size=3, **limits, **options)
        column = f"adjusted_{rank_by}" if options["adjust"] and "value" not in rank_by else rank_by
        assert best[column].tolist() == pytest.approx(sorted(table[column], reverse=True)[:5])
        held = rw.matches(case.db, best).toarray()
        for at, (x, y) in enumerate(zip(best["antecedent"], best["consequent"], strict=True)):
            assert sorted(case.db.ids[held[:, at]]) == [trip["trip"] for trip in shop.holding(x + y)]
    return table


def check_discover(case):
    adjust, customer = case.adjust(), one_of(case.rng, None, "card")
    table = case.answer(rw.discover, adjust=adjust, customer=customer, alpha=0.9, min_lift=1)
    if table is not None:
        case.check_columns(table, adjust=adjust, distinct=customer)
    return table


def check_files(table, rng, folder):
    path = folder / f"rules.{one_of(rng, 'csv', 'tsv', 'json', 'parquet', 'xlsx')}"
    table.write(path)
    assert_same(rw.read_rules(path), table)
    table.write(folder / "report.html")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert [name for name in table._patterns.added if f'"{name}"' not in page] == []


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
@pytest.mark.parametrize("source", ["memory", "saved", "joined"])
@pytest.mark.slow
def test_on_one_machine(source, seed, tmp_path):
    case = Case([seed, len(source), ord(source[0])], source, tmp_path)
    for check in (check_assess, check_mining, check_discover):
        if table := check(case):
            check_files(table, case.rng, tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("client")
def test_on_a_cluster(tmp_path):
    for seed in range(5 * ROUNDS):
        case = Case(seed, "cluster", tmp_path)
        check_assess(case)
        check_mining(case)
        check_discover(case)
        with pytest.raises(rw.InputError, match=re.compile("roll_up.*cluster", re.DOTALL)):
            case.db.roll_up("aisle")
