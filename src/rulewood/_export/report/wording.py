"""What the report says about a table and its columns, to a reader who did not compute it."""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from rulewood._export.format_cells import is_number, short_number, short_text
from rulewood._export.protocol import ResultTable, holds_rules
from rulewood._patterns.patterns import computed_columns

_ALPHA = 0.05
_MEANINGS = {
    "antecedent": "The items that a transaction must hold for the rule to apply; X in the formulas.",
    "consequent": "The items that the rule then expects; Y in the formulas.",
    "items": "The items of the set; X in the formulas.",
    "count": "The transactions that hold all the items.",
    "support": "The count as a share of all transactions.",
    "confidence": "Of the transactions that hold the antecedent, the share that hold the consequent too.",
    "lift": "How many times more often the items occur together than if they were independent; 1 is no link.",
    "leverage": "The support, less what it would be if the two sides were independent.",
    "jaccard": "Of the transactions that hold either side, the share that hold both.",
    "conviction": "How many times more often the rule would fail if its sides were independent.",
    "odds_ratio": "The odds of the consequent with the antecedent, over its odds without.",
    "antecedent_count": "The transactions that hold the antecedent.",
    "consequent_count": "The transactions that hold the consequent.",
    "n": "The transactions that were counted.",
}
_COMPUTED_MEANINGS = {
    "improvement": "The confidence, less the best of any shorter antecedent. "
    "At 0 or below the rule is redundant.",
    "distinct_count": "How many different values of a column, such as customers, stand behind the count. "
    "A rule that rests on one customer is that customer's habit.",
    "generalized_lift": "The lowest lift over the ways to cut the set into parts.",
    "partition": "A cut that gives the generalized lift.",
    "test_p_value": "The chance of so high a count by accident (Fisher's test), for this rule alone.",
    "test_log10_p_value": "The logarithm of test_p_value, which tells apart values too small to print.",
    "p_adjusted": "The p-value after allowing for the number of rules tested. "
    f"At {_ALPHA} or below, chance is an unlikely explanation.",
    "permutation_p_value": "How often shuffled data, with the same basket sizes and item counts, "
    "did as well. It does not allow for the number of rows tested.",
    "confidence_before": "The confidence in the earlier data; all else is of the later data.",
    "change_p_value": "The chance of so large a change in confidence by accident, "
    "allowing for the number of rules.",
    "verdict": "weaker or stronger: the confidence changed significantly. "
    "held: the data rule out a large loss. inconclusive: too little data to tell. "
    "no_evidence: one period lacks the antecedent.",
}


def meanings(table: ResultTable) -> dict[str, str]:
    """For each column that rulewood made."""
    added = table._patterns.added
    known = {**table._MEASURES, **_MEANINGS}
    described = {name: known[name] for name in table.columns if name not in added}
    for name in computed_columns(added):
        measure, _, end = name.rpartition("_")
        bound = "lower" if end == "low" else "upper"
        interval = f"The {bound} end of the interval in which the true {measure} plausibly lies."
        described[name] = _COMPUTED_MEANINGS.get(name, interval)
    for group in table._patterns.origin.group_columns:
        described[group] = "The group. Each row is counted on the transactions of that group alone."
    return described


def figures(table: ResultTable, n_items: int) -> list[tuple[str, str]]:
    """The headline numbers over every row, each with its label."""
    found = [(f"{n_items:,}", "item in use" if n_items == 1 else "items in use")]
    if not len(table):
        return found
    least, most = table._counts["n"].min(), table._counts["n"].max()
    found.append((f"{most:,}" if least == most else f"{least:,} to {most:,}", "transactions"))
    for group in table._patterns.origin.group_columns:
        found[-1] = (found[-1][0], "transactions per group")
        found.append((f"{len(pc.unique(table._arrow_column(group))):,}", f"groups by {group}"))
    for name in ("support", "confidence", "lift") if holds_rules(table) else ("support", "lift"):
        values = table[name]
        if len(values := values[~np.isnan(values)]):
            found.append((short_number(float(np.median(values))), f"median {name}"))
    return found + _statistics(table)


def _statistics(table: ResultTable) -> list[tuple[str, str]]:
    added = table._patterns.added
    tallies = {
        "p_adjusted": (lambda values: values <= _ALPHA, f"with p_adjusted ≤ {_ALPHA}"),
        "permutation_p_value": (lambda values: values <= _ALPHA, f"with permutation_p_value ≤ {_ALPHA}"),
        "improvement": (lambda values: values <= 0, "redundant"),
        "distinct_count": (lambda values: values == 1, "with a distinct_count of 1"),
    }
    found = [
        (f"{np.count_nonzero(test(table[name])):,}", label)
        for name, (test, label) in tallies.items()
        if name in added and is_number(added[name].type)
    ]
    if "verdict" in computed_columns(added):
        verdicts, counts = pc.value_counts(added["verdict"]).flatten()
        tally = Counter(dict(zip(short_text(verdicts), counts.to_pylist(), strict=True)))
        found += [(f"{count:,}", verdict) for verdict, count in tally.most_common(5)]
    return found
