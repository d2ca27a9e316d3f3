"""The commands on transactions. Each one's docstring is its help."""

import os
from functools import partial

import pyarrow as pa

import rulewood as rw
from rulewood._cli import data, results
from rulewood._cli.flags import Call, Command, say
from rulewood._loaders.log.where import Where
from rulewood._results.patterns import ADJUSTED_COLUMNS
from rulewood._results.reading import Parsed, rules_with_counts
from rulewood._runtime.atomic_write import locked
from rulewood._runtime.errors import InputError, warn
from rulewood._transactions.transactions import open_index

_RULES = "A file with a rule like {a, b} => {c} on each line, or a table of rules."
_LOG = ("transaction", "item")
_STATISTICS = {
    "improvement": "Add the gain in confidence over any simpler rule.",
    "significance": "Add an exact p-value, raw and corrected.",
    "intervals": "Add a confidence interval.",
    "permutation_test": "Add a p-value by swap randomisation.",
}


def discover(command: Command) -> None:
    """Basket size, other items and the log's other columns, such as store, date and customer, are ruled out.

    examples:
      rulewood discover orders.csv
      rulewood discover orders.csv --top 20 --value amount --rank-by value -o report.html
    """
    command.argument("DATA...", data.DATA)
    command.offer("search", rw.discover)
    data.add_flags(command)
    results.add_rule_flags(command)
    command.parse("k", "output", *_LOG, "where", "value")
    results.refuse_misspelt_measures(command, rw.RULE_MEASURES)
    results.deliver_rules(command, command.call(rw.discover, data.read(command, context=True, bounded=True)))


def rules(command: Command) -> None:
    """These are not tested for chance unless you ask; rulewood discover gives only the true ones.

    examples:
      rulewood rules baskets.csv --top 20
      rulewood rules baskets.csv --min-support 0.01 --min-confidence 0.5 --non-redundant -o report.html
      rulewood rules deliveries.csv --table --target late --top 5 --consequent-items late=yes
    """
    command.argument("DATA...", data.DATA)
    command.offer("search", rw.mine_rules)
    command.offer("search with --top", rw.top_rules)
    command.reword("k", "K", "Only the K best rules, of up to 4 items by default; needs no support.")
    _add_statistics(command)
    data.add_flags(command)
    results.add_rule_flags(command)
    command.parse("k", "min_support", "min_confidence", "output", *_LOG)
    if not command.chosen("min_support", "min_count", "k"):
        raise InputError("say which rules to find, with --min-support F, --min-count N or --top K.")
    command.refuse_together("min_support", "min_count")
    search: Call = rw.top_rules if "k" in command.given else rw.mine_rules
    command.refuse_unused([search], {rw.top_rules: "--top K"})
    statistics = _asked_statistics(command, search)
    results.refuse_misspelt_measures(command, rw.RULE_MEASURES)
    if command.given.get("direction") == "negative":
        command.given.setdefault("alternative", "less")
    db = data.read(command, bounded=search is rw.top_rules)
    _deliver_judged(command, db, command.call(search, db), statistics)


def itemsets(command: Command) -> None:
    """examples:
    rulewood itemsets baskets.csv --min-support 0.05 --sort count
    rulewood itemsets baskets.csv --min-count 20 --kind closed -o itemsets.parquet
    """
    command.argument("DATA...", data.DATA)
    command.offer("search", rw.mine_itemsets)
    data.add_flags(command)
    results.add_table_flags(command, "the most frequent items")
    command.parse("min_support", "min_count", "kind", "output", *_LOG)
    if not command.chosen("min_support", "min_count"):
        raise InputError("say which itemsets to find, with --min-support F or --min-count N.")
    command.refuse_together("min_support", "min_count")
    results.refuse_misspelt_measures(command, rw.ITEMSET_MEASURES)
    _deliver_itemsets(command, rw.mine_itemsets)


def assess(command: Command) -> None:
    """examples:
    rulewood assess baskets.csv rules.txt --measures kulczynski --sort lift
    rulewood assess baskets.csv rules.txt --significance --intervals -o report.html
    rulewood assess orders.csv rules.txt --group-by store --value amount
    """
    command.argument("DATA...", data.DATA)
    command.argument("RULES", _RULES)
    command.offer("counting", rw.assess)
    _add_statistics(command)
    data.add_flags(command)
    results.add_rule_flags(command)
    command.parse("group_by", "significance", "intervals", "output", *_LOG)
    statistics = _asked_statistics(command, rw.assess)
    given = _given_rules(command)
    if groups := ", ".join(getattr(given.rest.get("origin"), "group_columns", ())):
        warn(
            f"{command.files['RULES'][0]} has a row for each {groups}, and every row is counted anew, not on "
            "its own group. To judge groups, give each rule once, with --group-by."
        )
    db = data.read(command)
    found: Parsed | rw.Rules = given
    # Counting anew drops what the file says of its strata and of an earlier test, which the test must see.
    is_judged = {"adjusted_lift", "p_adjusted"}.intersection(given.rest.get("computed", ()))
    if is_judged and rw.significance in statistics and not (groups or "group_by" in command.given):
        found = command.call(rw.significance, db, given)
        statistics.remove(rw.significance)
    _deliver_judged(command, db, command.call(rw.assess, db, found), statistics)


def lift(command: Command) -> None:
    """examples:
    rulewood lift baskets.csv itemsets.txt
    rulewood lift baskets.csv itemsets.txt -q 3 --sort generalized_lift
    """
    command.argument("DATA...", data.DATA)
    command.argument("ITEMSETS", "A file with a set like {a, b} on each line, or a table of itemsets.")
    command.offer("counting", rw.generalized_lift)
    data.add_flags(command)
    results.add_table_flags(command, "the most frequent items")
    command.parse("q", "output", *_LOG)
    given = data.patterns(command, "ITEMSETS", rw.Itemsets)
    results.refuse_misspelt_measures(command, rw.ITEMSET_MEASURES, given.rest.get("added", ()))
    _deliver_itemsets(command, rw.generalized_lift, given)


def compare(command: Command) -> None:
    """A and B may differ in form, or be one source that --before and --after divide.

    examples:
      rulewood compare orders.csv orders.csv rules.txt --before "date<2025-07-01" --after "date>=2025-07-01"
      rulewood compare orders.csv orders.csv rules.txt --before "store = north" --after "store != north"
    """
    command.argument("A", "A file, a folder or a saved index.")
    command.argument("B", "The same, of the later period or the other place.")
    command.argument("RULES", _RULES)
    command.offer("comparing", rw.compare)
    command.flags["adjust"].takes_none = True
    for name, side in (("before", "A"), ("after", "B")):
        command.flag("comparing", name, str, "")
        command.reword(name, '"COL OP VALUE"', f"A condition as for --where, on {side} alone.", Where.parse)
    data.add_flags(command)
    results.add_rule_flags(command)
    command.parse("before", "after", "output", *_LOG)
    given = _given_rules(command)
    results.deliver_rules(command, command.call(rw.compare, *_sides(command), given))


def recommend(command: Command) -> None:
    """examples:
    rulewood rules baskets.csv --min-support 0.01 --max-size 2 -o pairs.parquet
    rulewood recommend pairs.parquet baskets.csv -k 3 -o offers.csv
    rulewood recommend pairs.parquet baskets.csv --evaluate
    """
    command.argument("RULES", "A table of rules with their counts, as -o writes one.")
    command.argument("DATA...", data.DATA)
    command.offer("choosing", rw.recommend)
    command.offer("choosing", rw.evaluate_recommendations)
    command.flag("choosing", "evaluate", bool, "Hide each item in turn, and give the hit rate.", False)
    data.add_flags(command)
    results.add_output_flags(command)
    command.parse("k", "rank_by", "evaluate", "output", *_LOG)
    given = data.patterns(command, "RULES", rw.Rules)
    counted = rules_with_counts(given.patterns(None), given.measured)
    if "rank_by" in command.given:
        counted[:0][command.given["rank_by"]]  # refuses an unknown name before a long read
    if command.given.get("evaluate"):
        scores = command.call(rw.evaluate_recommendations, counted, data.read(command))
        results.deliver(command, pa.Table.from_pylist([scores]))
    else:
        results.deliver(command, command.call(rw.recommend, counted, data.read(command)))


def matches(command: Command) -> None:
    """examples:
    rulewood matches baskets.csv rules.txt
    rulewood matches orders.csv rules.txt --transaction customer --item product --part missed -o targets.xlsx
    """
    from rulewood._assessment.matches import listed_matches

    command.argument("DATA...", data.DATA)
    command.argument("RULES", "A file of rules or of itemsets.")
    command.offer("matching", rw.matches)
    data.add_flags(command)
    results.add_output_flags(command)
    command.parse("part", "output", *_LOG)
    try:
        given = data.patterns(command, "RULES", rw.Rules)
    except InputError as no_rules:
        try:
            given = data.patterns(command, "RULES", rw.Itemsets)
        except InputError:
            raise no_rules from None
    db = data.read(command)
    with command.job("matching") as job:
        results.deliver(command, listed_matches(db, given, command.given.get("part", "rule"), job))


def index(command: Command) -> None:
    """A log of any size is indexed in bounded memory. Indexes and new data are joined in order.
    The result may replace one of those indexes, which loses nothing: --where applies to what is added.

    examples:
      rulewood index orders.csv --keep store,customer,date -o orders.rwi
      rulewood index orders.rwi this_week.csv -o orders.rwi
      rulewood rules orders.rwi --top 20 --distinct customer
    """
    command.argument("DATA...", data.DATA)
    data.add_flags(command)
    results.add_file_flag(command, "output", "The index to write.")
    results.add_plot_flag(command, "the most frequent items")
    command.parse("output", *_LOG, "keep", "value", "where", required=["output"])
    sources, out = command.files["DATA"], command.given["output"]
    appended = [path for path in data.indexes(sources) if os.path.exists(out) and os.path.samefile(path, out)]
    results.check_files(command, appended)
    data.refuse_reading_flags(command, sources)
    if appended:
        _refuse_losses(command, alone=len(appended) == len(sources))
    join = partial(data.joined, command, sources, command.given.get("where"), spared=appended, context=True)
    if data.wants_transforms(command):
        with locked(out):  # from before an index is opened until it is replaced
            whole = data.transformed(command, join(out=data.temporary_file(command, out)))
            whole.save(out, **command.chosen("progress"))
    elif not ((whole := join(out=out))._about.log or data.indexes(sources)):  # baskets or a table
        whole.save(out, **command.chosen("progress"))
    db = open_index(out)
    say(f"saved {len(db):,} transactions of {len(db._vocabulary):,} items in {out}.")
    results.save_plot(command, "item_frequency", db)


def info(command: Command) -> None:
    """The environment variable RULEWOOD_SIMD chooses another of them."""
    command.parse()
    for name, value in rw.info().items():
        print(f"{name}: {', '.join(value) if isinstance(value, list) else value}")


def _add_statistics(command: Command) -> None:
    for name, help in _STATISTICS.items():
        command.flag("statistics", name, bool, help, False)
        command.offer("statistics", getattr(rw, name))


def _asked_statistics(command: Command, call: Call) -> list[Call]:
    """Those that a flag names. An option that only one of them has asks for it too."""
    statistics = {getattr(rw, name): name for name in _STATISTICS}
    asked = [
        statistic
        for statistic, name in statistics.items()
        if command.given.get(name)
        or command.chosen(
            *command.flags_of(statistic) - command.flags_of(call, *statistics.keys() - {statistic})
        )
    ]
    command.refuse_unused(
        [call, *asked], {each: command.flags[name].word for each, name in statistics.items()}
    )
    if command.given.get("measure") in ADJUSTED_COLUMNS:
        # The intervals choose strata, in which the test must then be made.
        asked.sort(key=lambda statistic: statistic is not rw.intervals)
    return asked


def _given_rules(command: Command) -> Parsed:
    given = data.patterns(command, "RULES", rw.Rules)
    results.refuse_misspelt_measures(command, rw.RULE_MEASURES, given.rest.get("added", ()))
    return given


def _deliver_judged(command: Command, db: rw.Transactions, found: rw.Rules, statistics: list[Call]) -> None:
    for statistic in statistics:
        found = command.call(statistic, db, found)
    results.deliver_rules(command, found)


def _deliver_itemsets(command: Command, call: Call, *given: Parsed) -> None:
    db = data.read(command)
    found = results.arranged(command, command.call(call, db, *given))
    results.save_plot(command, "item_frequency", db)
    results.deliver(command, found)


def _sides(command: Command) -> list[rw.Transactions]:
    paths = command.files["A"] + command.files["B"]
    data.refuse_reading_flags(command, paths)
    saved = {os.path.realpath(path): path for path in data.indexes(paths)}
    # Two filters of one opened index are known to share its positions.
    opened = {real: open_index(path) for real, path in saved.items()}
    sides: list[rw.Transactions] = []
    for path, name in zip(paths, ("before", "after"), strict=True):
        parts = tuple(part for each in command.chosen("where", name).values() for part in each.tests)
        where = Where(parts) if parts else None
        if (db := opened.get(os.path.realpath(path))) is None:
            # Tables that were each cut by their own values would not have the same items.
            cuts = next((other.cuts for other in (*sides, *opened.values())), None)
            db = data.joined(command, [path], where, context=True, cuts=cuts)
        elif where is None:
            data.described(db)
        elif not len(db := data.described(data.filtered(command, db, where, path))):
            where.warn_none_passes()
        sides.append(db)
    return [data.transformed(command, db) for db in sides]


def _refuse_losses(command: Command, *, alone: bool) -> None:
    """An index that is both read and written never loses a transaction or an item."""
    losing = {"where": alone, "roll_up": not command.given.get("keep_items"), "next_by": True}
    for name in command.chosen(*filter(losing.get, losing)):
        raise InputError(
            f"{command.flags[name].word} would take transactions or items out of {command.given['output']} "
            "for good. Write another index, or give that flag to the command that uses this one."
        )
