"""Matching, recommending and evaluating on many transactions, each against a plain loop."""

import csv
import io

import numpy as np
import pytest

import rulewood as rw
from rulewood._assessment import recommend
from rulewood._cli import main
from rulewood._runtime import free_memory


def shop(seed, n=80):
    rng = np.random.default_rng(seed)
    baskets = [
        np.flatnonzero(rng.random(30) < rng.random() / np.arange(1, 31) ** 0.5).tolist() for _ in range(n)
    ]
    rules = rw.mine_rules(rw.from_baskets(baskets[::2]), min_count=2, max_size=4, max_consequent=1 + seed % 2)
    return baskets, rw.from_baskets(baskets), rules[rng.permutation(len(rules))[:300]]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("part", ["rule", "antecedent", "missed"])
def test_matches_agree_with_a_loop(seed, part, simd):
    baskets, db, rules = shop(seed)
    sides = [(set(x), set(y)) for x, y in zip(rules["antecedent"], rules["consequent"], strict=True)]
    wanted = {"rule": [True], "antecedent": [True, False], "missed": [False]}[part]
    found = rw.matches(db, rules, part=part)
    assert (found.format, found.dtype, found.has_canonical_format) == ("csr", bool, True)
    assert found.toarray().tolist() == [
        [x <= b and (y <= b) in wanted for x, y in sides] for b in map(set, baskets)
    ]


def test_itemsets_match_in_every_form():
    db = rw.from_baskets([["a", "b", "c"], ["a"], []])
    expected = [[True, True, True], [False, True, True], [False, False, True]]
    typed = ["{a, b, c}", "a", "{}"]
    for itemsets in (typed, iter(typed), rw.assess_itemsets(db, typed), [["a", "b", "c"], ["a"], []]):
        assert rw.matches(db, itemsets).toarray().tolist() == expected
    with pytest.raises(rw.InputError, match="part='missed' needs rules"):
        rw.matches(db, typed, part="missed")
    assert rw.matches(db, []).shape == (3, 0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [1, 3, 10**12])
@pytest.mark.slow
def test_each_transaction_gets_the_rows_that_it_would_alone(seed, k, monkeypatch):
    monkeypatch.setattr(recommend, "_BASKETS_PER_TASK", 7)
    monkeypatch.setattr(recommend, "_NANOSECONDS_PER_ENTRY", 1e9)
    baskets, db, rules = shop(seed, 40)
    expected = [
        {**row, "transaction": at, "rank": rank}
        for at, basket in enumerate(baskets)
        for rank, row in enumerate(rw.recommend(rules, basket, k=k).to_arrow().to_pylist(), 1)
    ]
    assert repr(rw.recommend(rules, db, k=k).to_arrow().to_pylist()) == repr(expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [1, 4])
def test_hit_rates_agree_with_a_loop(seed, k):
    baskets, db, rules = shop(seed, 40)
    commonest = sorted(db.items, key=lambda item: -sum(item in basket for basket in baskets))
    trials = [(item, set(basket) - {item}) for basket in baskets if len(basket) > 1 for item in basket]
    hits = [
        item in rw.recommend(rules, rest, k=k, rank_by="lift")["recommended_item"] for item, rest in trials
    ]
    popular = [item in [other for other in commonest if other not in rest][:k] for item, rest in trials]
    assert rw.evaluate_recommendations(rules, db, k=k, rank_by="lift") == {
        "trials": len(trials),
        "hit_rate": np.mean(hits),
        "popularity_hit_rate": np.mean(popular),
    }


def test_a_result_that_cannot_fit_is_refused(monkeypatch):
    db = rw.from_onehot(np.tile([[True, False], [True, True], [True, False]], (100_000, 1)))
    rules = rw.assess(db, [([0], [1])] * 50)
    monkeypatch.setattr(free_memory, "_left_in_machine", lambda: [1 << 20])
    for call in (lambda: rw.matches(db, rules), lambda: rw.recommend(rules, db)):
        with pytest.raises(rw.LimitError, match="memory"):
            call()


def test_rules_about_other_items_get_a_word():
    with pytest.warns(rw.RulewoodWarning, match="share no item"):
        assert len(rw.recommend(shop(0)[2], rw.from_baskets([["tea"]]))) == 0


def test_the_commands(tmp_path, monkeypatch, capfd):
    def run(line):
        assert main(line.split()) == 0
        return list(csv.DictReader(io.StringIO(capfd.readouterr().out)))

    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(
        "trip;sku;card;day\n1;7;a;2026-01-01\n1;8;a;2026-01-01\n2;7;a;2026-01-09\n3;9;b;2026-02-01\n"
    )
    (tmp_path / "products.csv").write_text("name,sku,aisle\ntea,7,hot\njam,8,sweet\noat,9,sweet\n")
    log = "log.csv --transaction trip --item sku --sep ; --item-table products.csv --item-id sku --label name"
    run(f"rules {log} --min-count 1 -o rules.csv")
    [offer] = run(f"recommend rules.csv {log} -k 1")
    assert (offer["transaction"], offer["consequent_labels"], offer["rank"]) == ("2", "{jam}", "1")
    assert run(f"recommend rules.csv {log} --evaluate")[0]["hit_rate"] == "1.0"
    [missed] = run(f"matches {log} rules.csv --part missed --keep card")
    assert (missed["transaction"], missed["card"], missed["antecedent"]) == ("2", "a", "{7}")
    (tmp_path / "sets.txt").write_text("{aisle=hot, next:7, !9}\n")
    transforms = "--roll-up aisle --keep-items --absent 9 --next-by card --next-time day --next-within 2w"
    assert [row["transaction"] for row in run(f"matches {log} sets.txt {transforms}")] == ["1"]


def test_an_id_of_several_columns_reads_as_in_the_transactions(tmp_path, capsys):
    log, given = tmp_path / "log.csv", tmp_path / "rules.txt"
    log.write_text("till,trip,item\nx,1,a\nx,1,b\ny,1,a\n")
    given.write_text("a => b\n")
    db = rw.from_log(log, transaction=["till", "trip"], item="item")
    assert rw.recommend(rw.assess(db, given), db)["transaction"].tolist() == [db.ids[1]]
    main(["matches", str(log), str(given), "--transaction", "till,trip", "--item", "item"])
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["till"], row["trip"]) == ("x", "1")


def test_a_frame_is_no_basket():
    rules = shop(0)[2]
    with pytest.raises(rw.InputError, match="from_log"):
        rw.recommend(rules, rules.to_pandas())


@pytest.mark.parametrize("command", ["matches", "recommend"])
def test_the_rules_are_not_written_over(tmp_path, command):
    data, rules = tmp_path / "baskets.csv", tmp_path / "rules.csv"
    data.write_text("a,b\na\n")
    rw.assess(rw.from_baskets(data), ["a => b"]).write(rules)
    before = rules.read_bytes()
    files = [data, rules] if command == "matches" else [rules, data]
    assert main([command, *map(str, files), "-o", str(rules)])
    assert rules.read_bytes() == before


def through(table, tmp_path, suffix):
    if suffix is None:
        return table
    table.write(tmp_path / f"rules.{suffix}")
    return rw.read_rules(tmp_path / f"rules.{suffix}")


def offered(table, transaction):
    return table["recommended_item"][table["transaction"] == transaction].tolist()


@pytest.mark.parametrize("suffix", [None, "parquet", "csv"])
def test_a_transaction_gets_only_the_rules_of_its_group(tmp_path, suffix):
    baskets, db, rules = shop(1, 40)
    stores = ["north", "south", None, "new"] * 10
    db = db.with_columns(store=stores, week=[1] * 20 + [2] * 20)
    old = db.filter(np.array(stores) != "new")
    table = through(rw.assess(old, rules[:60], group_by=["store", "week"]), tmp_path, suffix)
    found, hits = rw.recommend(table, db, k=2), []
    for at, basket in enumerate(baskets):
        own = table[(table["store"] == stores[at]) & (table["week"] == 1 + at // 20)]
        assert offered(found, at) == rw.recommend(own, basket, k=2)["recommended_item"].tolist()
        trials = basket if len(basket) > 1 else []
        hits += [str(i) in map(str, rw.recommend(own, {*basket} - {i})["recommended_item"]) for i in trials]
    assert len(found) > 20
    assert rw.evaluate_recommendations(table, db)["hit_rate"] == np.mean(hits)
    for nowhere in ([0], rw.from_baskets(baskets)):
        with pytest.raises(rw.InputError, match="for each store and week"):
            rw.recommend(table, nowhere)


@pytest.mark.parametrize("suffix", [None, "json", "csv"])
def test_an_absence_is_a_condition_and_never_an_offer(tmp_path, suffix):
    baskets = [list(map(str, basket)) for basket in shop(2, 40)[0]]
    plain = rw.from_baskets(baskets)
    db = plain.with_absent(["0", "1", "2"])
    rules = through(rw.mine_rules(db, min_count=4, max_size=3), tmp_path, suffix)
    rows = sorted(zip(-rules["confidence"], rules["antecedent"], rules["consequent"], strict=True))

    def best(basket):
        held = {*basket, *(f"!{item}" for item in "012" if item not in basket)}
        return next((-s for s, x, (y,) in rows if {*x} <= held and y not in held and y[0] != "!"), None)

    for data in (db, plain):
        found = rw.recommend(rules, data, k=1)
        assert found["confidence"].tolist() == [best(basket) for basket in baskets if best(basket)]
        assert not any(item.startswith("!") for item in found["recommended_item"])
    trials = [(item, {*basket} - {item}) for basket in baskets if len(basket) > 1 for item in basket]
    hits = [item in rw.recommend(rules, rest, k=2)["recommended_item"] for item, rest in trials]
    figures = rw.evaluate_recommendations(rules, db, k=2)
    assert figures == rw.evaluate_recommendations(rules, plain, k=2)
    assert (figures["trials"], figures["hit_rate"]) == (len(trials), np.mean(hits))


def test_transactions_tell_a_name_in_a_csv_file_from_an_absence(tmp_path):
    db = rw.from_baskets([["!sale", "tea"], ["!sale", "tea"], ["tea"], ["!sale"], ["oat"]])
    rules = through(rw.mine_rules(db, min_count=2), tmp_path, "csv")
    assert rw.recommend(rules, db)["recommended_item"].tolist() == ["!sale", "tea"]
    assert rw.evaluate_recommendations(rules, db)["hit_rate"] == 1


def test_a_hidden_item_takes_its_ancestor_along():
    db = rw.from_baskets([["milk", "tea"], ["milk", "cream", "tea"]])
    db = db.with_items({"item": ["milk", "cream", "tea"], "aisle": ["dairy", "dairy", "hot"]}).roll_up(
        "aisle", keep_items=True
    )
    figures = rw.evaluate_recommendations(rw.assess(db, ["aisle=dairy => milk"]), db)
    assert (figures["trials"], figures["hit_rate"]) == (5, 1 / 5)
