"""Counts the true and false rules that `discover` finds in simulated shops, with no options."""

import argparse
from collections.abc import Sequence

import numpy as np

import rulewood as rw
from bench.shops import KINDS, N_PAIRS, simulate

ALPHA, K = 0.05, 50


def plain_test(db: rw.Transactions) -> rw.Rules:
    """The best pairs by leverage that pass Fisher's test with Holm's correction, each in one direction."""
    tested = rw.significance(db, rw.top_rules(db, K, max_size=2, max_per_itemset=1))
    return tested[tested["p_adjusted"] <= ALPHA]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.truth", description=__doc__)
    parser.add_argument("--shops", type=int, default=8, help="of each kind (default: 8)")
    parser.add_argument("--trips", type=int, default=40_000, help="in each shop (default: 40000)")
    parser.add_argument("--seed", type=int, default=0, help="of the first shop of each kind (default: 0)")
    args = parser.parse_args(arguments)
    print(
        "| Shops | Planted pairs found | Shops with a false rule | False rules a shop | By the plain test |"
    )
    print("|---|--:|--:|--:|--:|")
    judged = {}
    for kind in KINDS:
        rows = []
        for seed in range(args.seed, args.seed + args.shops):
            shop = simulate(kind, seed, n_trips=args.trips)
            db = shop.read()
            rows.append((*shop.judge(rw.discover(db)), shop.judge(plain_test(db))[1]))
        judged[kind] = rows
        _print_row(" and ".join(kind), rows)
    _print_row("all", [row for rows in judged.values() for row in rows])


def _print_row(name: str, rows: list[tuple[int, int, int]]) -> None:
    true, false, plain = np.transpose(rows)
    figures = f"{true.sum()} of {N_PAIRS * len(rows)} | {np.count_nonzero(false)} of {len(rows)}"
    print(f"| {name} | {figures} | {false.mean():.2f} | {plain.mean():.0f} |", flush=True)


if __name__ == "__main__":
    main()
