"""Sentences that say why a search found nothing, and what support would find something."""

import decimal

from rulewood._runtime.job import Job
from rulewood._search.ranking.top_k_search import TopSearch
from rulewood._search.rule_query import RuleQuery
from rulewood._transactions.countable import Countable
from rulewood._transactions.transactions import Transactions

NO_NEGATIVE_PAIR = "No pair within these limits meets less often than expected."


def why_no_itemset(db: Countable, min_count: int) -> str:
    advice = "; loosen the other limits" if db._item_counts.max(initial=0) >= min_count else ""
    return f"No itemset was found. {_best_item(db)}{advice}."


def why_no_rule(db: Countable, min_count: int, job: Job) -> str:
    start = f"No rule was found. {_best_item(db)}"
    if not (isinstance(db, Transactions) and db._item_counts.any()):
        return f"{start}."
    best = TopSearch(db, RuleQuery.any_pair(db), "support", 1, negative=False, job=job).best(1, {})
    if not best.n_rules:
        return f"{start}, and no transaction holds two that could make a rule."
    advice = "; loosen the other limits" if best.counts[0] >= min_count else ""
    return f"{start}, and {_support(best.counts[0], len(db))} for a rule{advice}."


def _best_item(db: Countable) -> str:
    if not db._item_counts.any():
        return "The data holds no item"
    return f"The best support is {_support(db._item_counts.max(), len(db))} for one item"


def _support(count: int, n: int) -> str:
    # Rounded down, so that it finds something as a `min_support`.
    share = decimal.Context(prec=4, rounding=decimal.ROUND_DOWN).divide(int(count), n)
    return f"{share:f} ({count:,} of {n:,} transactions)"
