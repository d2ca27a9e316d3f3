"""Counts the true and false rules that the plain test and `discover` find in simulated shops."""

import argparse
from collections.abc import Sequence

import numpy as np

import rulewood as rw
from bench.shops import KINDS, Shop, simulate

ALPHA, K = 0.05, 50


def plain_test(shop: Shop) -> rw.Rules:
    """The best by leverage of the rules that pass Fisher's test of each item, with Holm's correction."""
    rules = rw.top_rules(shop.db, 20 * K, max_size=3, non_redundant=True)
    tested = rw.significance(shop.db, rules, against="generalizations")
    return tested[tested["p_adjusted"] <= ALPHA][:K]


def discover(shop: Shop) -> rw.Rules:
    return rw.discover(shop.db, K, alpha=ALPHA, **shop.options)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.truth", description=__doc__)
    parser.add_argument("--shops", type=int, default=8, help="of each kind (default: 8)")
    parser.add_argument("--trips", type=int, default=40_000, help="in each shop (default: 40000)")
    args = parser.parse_args(arguments)
    print("| Shop | Method | Planted rules found | False rules per shop | Shops with a false rule |")
    print("|---|---|--:|--:|--:|")
    for kind in KINDS:
        for gain in (0, 0.15):
            shops = [simulate(kind, seed, n_trips=args.trips, gain=gain) for seed in range(args.shops)]
            n_planted = sum(len(shop.planted) for shop in shops)
            for name, method in (("plain test", plain_test), ("discover", discover)):
                true, false = np.transpose([shop.judge(method(shop)) for shop in shops])
                found = f"{true.sum()} of {n_planted}" if gain else "none planted"
                fooled = f"{np.count_nonzero(false)} of {len(shops)}"
                print(f"| {kind} | {name} | {found} | {false.mean():.1f} | {fooled} |", flush=True)


if __name__ == "__main__":
    main()
