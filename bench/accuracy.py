"""The recommended estimators beside their peers, by cross-validation on public tables.

python -m bench.accuracy FOLDER

FOLDER holds data/tables/NAME.csv with the target last, data/tables/folds/NAME.txt with each row's fold, and
reference/tree_peers.csv with the peers' scores and sizes on those folds.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import rulewood as rw

# Each peer in tree_peers.csv, and what stands beside it.
MODELS: dict[str, Callable[[], Any]] = {
    "c50_tree": rw.TreeClassifier,
    "c50_rules": rw.RuleSetClassifier,
    "c50_boost10": lambda: rw.TreeClassifier(trials=10),
    "cubist_1": rw.ModelTreeRegressor,
}


def cross_validated(model: Any, tables: Path, name: str) -> dict[str, float]:
    """Accuracy in percent or RMSE, pooled over the folds; the mean leaves or rules; and the log loss."""
    table = rw.read_table(next(tables.glob(f"{name}.csv*")))
    X, y = table.drop_columns(table.column_names[-1]), np.asarray(table.column(table.num_columns - 1))
    folds = np.loadtxt(tables / "folds" / f"{name}.txt", dtype=int)
    predicted, sizes, losses = np.empty(len(y), object), [], np.zeros((2, len(y)))
    for fold in np.unique(folds):
        held = folds == fold
        model.fit(X.filter(~held), y[~held])
        predicted[held] = model.predict(X.filter(held))
        sizes.append(len(model.to_rules()))
        if is_classifier(model):
            truth = y[held, None] == model.classes_
            base_rate = (y[~held, None] == model.classes_).mean(axis=0)
            for row, probabilities in enumerate((model.predict_proba(X.filter(held)), base_rate)):
                losses[row, held] = -np.log((probabilities * truth).sum(axis=1).clip(min=1e-15))
    size = float(np.mean(sizes))
    if not is_classifier(model):
        return {"RMSE": float(np.mean((predicted - y) ** 2) ** 0.5), "size": size}
    loss, base = losses.mean(axis=1)
    return {"accuracy": 100 * np.mean(predicted == y), "size": size, "log loss": loss, "base rate's": base}


def compared(folder: Path, peer: str) -> pd.DataFrame:
    peers = pd.read_csv(folder / "reference" / "tree_peers.csv").set_index(["model", "table"]).loc[peer]
    ours = {name: cross_validated(MODELS[peer](), folder / "data" / "tables", name) for name in peers.index}
    return pd.DataFrame(ours).T.join(peers.add_prefix("peer's "))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    shared = os.environ.get("RULEWOOD_SHARED")
    parser.add_argument("folder", type=Path, nargs="?" if shared else None, default=shared)
    parser.add_argument("--only", choices=MODELS, action="append", help="compare with this peer alone")
    arguments = parser.parse_args()
    for peer in arguments.only or MODELS:
        figures = compared(arguments.folder, peer)
        if "RMSE" in figures:
            figures["ratio"] = figures["RMSE"] / figures["peer's score"]
        figures.loc["mean"] = figures.mean()
        print(f"{MODELS[peer]()!r} beside {peer}\n{figures.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
