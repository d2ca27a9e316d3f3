"""The commands on transactions. Each one's docstring is its help."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

import rulewood as rw
from rulewood._cli import data, results
from rulewood._cli.flags import RUN_OPTIONS, Call, Command, Flag, flags_of, names_of, say, switch
from rulewood._cli.results import ITEMSET_FLAGS, OUTPUT_FLAGS, RULE_FLAGS
from rulewood._results.patterns import ADJUSTED_COLUMNS
from rulewood._results.reading import Parsed
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.job import Job

_DATA = {
    "DATA...": "Files, a folder, saved indexes, or - for standard input. A log with a row per item, or a "
    "basket a line."
}
_RULES = {"RULES": "A file with a rule like {a, b} => {c} on each line, or a table of rules."}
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
    _parse(command, _DATA, {"search": flags_of(rw.discover)}, RULE_FLAGS, "k", "where", "value")
    results.refuse_misspelt(command, rw.RULE_MEASURES)
    results.deliver(command, command.call(rw.discover, data.read(command, bounded=True)))


def rules(command: Command) -> None:
    """These are not tested for chance unless you ask; rulewood discover gives only the true ones.

    examples:
      rulewood rules baskets.csv --top 20
      rulewood rules baskets.csv --min-support 0.01 --min-confidence 0.5 --non-redundant -o report.html
      rulewood rules deliveries.csv --table --target late --top 5 --consequent-items late=yes
    """
    top = Flag("k", int, "Only the K best rules, of up to 4 items by default; needs no support.")
    groups = {"search": flags_of(rw.mine_rules), "search with --top": [top, *flags_of(rw.top_rules)]}
    _parse(command, _DATA, groups | _statistics_flags(), RULE_FLAGS, "k", "min_support", "min_confidence")
    if not command.chosen("min_support", "min_count", "k"):
        raise InputError("say which rules to find, with --min-support F, --min-count N or --top K.")
    search: Call = rw.top_rules if "k" in command.given else rw.mine_rules
    command.refuse_unused([search], {rw.top_rules: "--top K"})
    calls = _with_statistics(command, search)
    results.refuse_misspelt(command, rw.RULE_MEASURES)
    if command.given.get("direction") == "negative":
        command.given.setdefault("alternative", "less")
    results.deliver(command, _chained(command, calls, data.read(command, bounded=search is rw.top_rules)))


def itemsets(command: Command) -> None:
    """examples:
    rulewood itemsets baskets.csv --min-support 0.05 --sort count
    rulewood itemsets baskets.csv --min-count 20 --kind closed -o itemsets.parquet
    """
    groups = {"search": flags_of(rw.mine_itemsets)}
    _parse(command, _DATA, groups, ITEMSET_FLAGS, "min_support", "min_count", "kind")
    if not command.chosen("min_support", "min_count"):
        raise InputError("say which itemsets to find, with --min-support F or --min-count N.")
    results.refuse_misspelt(command, rw.ITEMSET_MEASURES)
    db = data.read(command)
    results.deliver(command, command.call(rw.mine_itemsets, db), "item_frequency", db)


def assess(command: Command) -> None:
    """examples:
    rulewood assess baskets.csv rules.txt --measures kulczynski --sort lift
    rulewood assess baskets.csv rules.txt --significance --intervals -o report.html
    rulewood assess orders.csv rules.txt --group-by store --value amount
    """
    groups = {"counting": flags_of(rw.assess)} | _statistics_flags()
    _parse(command, _DATA | _RULES, groups, RULE_FLAGS, "group_by", "significance", "intervals")
    calls, given = _with_statistics(command, rw.assess), _given_rules(command)
    if grouped := ", ".join(given.origin.group_columns):
        warn(
            f"{command.files['RULES'][0]} has a row for each {grouped}, and every row is counted anew, not "
            "on its own group. To judge groups, give each rule once, with --group-by."
        )
    elif "group_by" not in command.given and {"adjusted_lift", "p_adjusted"} & set(given.computed):
        # Counting anew drops what the file says of its strata and of an earlier test, which a test must see.
        calls.sort(key=lambda call: call is not rw.significance)
    results.deliver(command, _chained(command, calls, data.read(command), given))


def lift(command: Command) -> None:
    """examples:
    rulewood lift baskets.csv itemsets.txt
    rulewood lift baskets.csv itemsets.txt -q 3 --sort generalized_lift
    """
    files = _DATA | {"ITEMSETS": "A file with a set like {a, b} on each line, or a table of itemsets."}
    _parse(command, files, {"counting": flags_of(rw.generalized_lift)}, ITEMSET_FLAGS, "q")
    given = data.patterns(command, "ITEMSETS", rw.Itemsets)
    results.refuse_misspelt(command, rw.ITEMSET_MEASURES, given.added)
    db = data.read(command)
    results.deliver(command, command.call(rw.generalized_lift, db, given), "item_frequency", db)


def compare(command: Command) -> None:
    """A and B may differ in form, or be one source that --before and --after divide.

    examples:
      rulewood compare orders.csv orders.csv rules.txt --before "date<2025-07-01" --after "date>=2025-07-01"
      rulewood compare orders.csv orders.csv rules.txt --before "store = north" --after "store != north"
    """
    sides = {
        "A": "A file, a folder or a saved index.",
        "B": "The same, of the later period or the other place.",
    }
    flags = [
        data.condition_flag("before", "A condition as for --where, on A alone."),
        data.condition_flag("after", "A condition as for --where, on B alone."),
        *flags_of(rw.compare),
    ]
    _parse(command, sides | _RULES, {"comparing": flags}, RULE_FLAGS, "before", "after")
    given = _given_rules(command)
    results.deliver(command, command.call(rw.compare, *data.read_sides(command), given))


def recommend(command: Command) -> None:
    """examples:
    rulewood rules baskets.csv --min-support 0.01 --max-size 2 -o pairs.parquet
    rulewood recommend pairs.parquet baskets.csv -k 3 -o offers.csv
    rulewood recommend pairs.parquet baskets.csv --evaluate
    """
    files = {"RULES": "A table of rules with their counts, as -o writes one."} | _DATA
    flags = flags_of(rw.recommend, rw.evaluate_recommendations)
    flags.append(switch("evaluate", "Hide each item in turn, and give the hit rate."))
    _parse(command, files, {"choosing": flags}, OUTPUT_FLAGS, "k", "rank_by", "evaluate")
    given = data.patterns(command, "RULES", rw.Rules)
    counted = given.as_rules()
    if "rank_by" in command.given:
        counted[:0][command.given["rank_by"]]  # refuses an unknown name before a long read
    if command.given.get("evaluate"):
        scores = command.call(rw.evaluate_recommendations, counted, data.read(command))
        results.write(command, pa.Table.from_pylist([scores]))
    else:
        results.write(command, command.call(rw.recommend, counted, data.read(command)))


def matches(command: Command) -> None:
    """examples:
    rulewood matches baskets.csv rules.txt
    rulewood matches orders.csv rules.txt --transaction customer --item product --part missed -o targets.xlsx
    """
    from rulewood._assessment.matches import listed_matches

    files = _DATA | {"RULES": "A file of rules or of itemsets."}
    _parse(command, files, {"matching": flags_of(rw.matches)}, OUTPUT_FLAGS, "part")
    try:
        given = data.patterns(command, "RULES", rw.Rules)
    except InputError as no_rules:
        try:
            given = data.patterns(command, "RULES", rw.Itemsets)
        except InputError:
            raise no_rules from None
    db = data.read(command)
    with Job("matching", **command.chosen(*RUN_OPTIONS)) as job:
        results.write(command, listed_matches(db, given, command.given.get("part", "rule"), job))


def index(command: Command) -> None:
    """A log of any size is indexed in bounded memory. Indexes and new data are joined in order.
    The result may replace one of those indexes, which loses nothing: --where applies to what is added.

    examples:
      rulewood index orders.csv --keep store,customer,date -o orders.rwi
      rulewood index orders.rwi this_week.csv -o orders.rwi
      rulewood rules orders.rwi --top 20 --distinct customer
    """
    output = results.file_flag("output", "The index to write.", required=True)
    _parse(
        command, _DATA, {}, [output, results.plot_flag("the most frequent items")], "keep", "value", "where"
    )
    db = data.save(command)
    say(f"saved {len(db):,} transactions of {len(db._vocabulary):,} items in {command.given['output']}.")
    results.draw(command, "item_frequency", db)


def info(command: Command) -> None:
    """The environment variable RULEWOOD_SIMD chooses another of them."""
    command.parse({}, {})
    for name, value in rw.info().items():
        print(f"{name}: {', '.join(value) if isinstance(value, list) else value}")


def _parse(
    command: Command, files: dict[str, str], own: Mapping[str, list[Flag]], output: list[Flag], *main: str
) -> None:
    """With the flags for DATA and for the `output` beside the command's `own`."""
    command.parse(files, {**own, **data.FLAGS, "results": output}, *main, "output", "transaction", "item")
    results.check(command, data.appended(command))
    data.check(command, command.files.get("DATA") or command.files["A"] + command.files["B"])


def _given_rules(command: Command) -> Parsed:
    given = data.patterns(command, "RULES", rw.Rules)
    results.refuse_misspelt(command, rw.RULE_MEASURES, given.added)
    return given


def _statistics_flags() -> dict[str, list[Flag]]:
    flags = ([switch(name, help), *flags_of(getattr(rw, name))] for name, help in _STATISTICS.items())
    return {"statistics": [flag for each in flags for flag in each]}


def _with_statistics(command: Command, first: Call) -> list[Call]:
    """`first`, and the statistics that a flag names. An option that only one of them has asks for it too."""
    statistics = {getattr(rw, name): command.flags[name].word for name in _STATISTICS}
    asked = [
        each
        for each in statistics
        if command.given.get(each.__name__)
        or command.chosen(*names_of(each) - names_of(first, *statistics.keys() - {each}))
    ]
    command.refuse_unused([first, *asked], statistics)
    if command.given.get("measure") in ADJUSTED_COLUMNS:
        # The intervals choose strata, in which the test must then be made.
        asked.sort(key=lambda each: each is not rw.intervals)
    return [first, *asked]


def _chained(command: Command, calls: Sequence[Call], db: rw.Transactions, *rules: Any) -> Any:
    """Each call takes the rules that the one before it gave."""
    for call in calls:
        rules = (command.call(call, db, *rules),)
    return rules[0]
