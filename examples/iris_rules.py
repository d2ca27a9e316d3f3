"""Class rules for Fisher's Iris data: cut the measurements by MDL, mine, and show the best of each species.

The data is from R. A. Fisher, "The use of multiple measurements in taxonomic problems" (1936), as
scikit-learn's `load_iris` has it. That copy follows Fisher's paper, and differs from UCI's in two rows.
"""

from sklearn.datasets import load_iris

import rulewood as rw


def class_rules():
    iris = load_iris()
    table = dict(
        zip(["sepal_length", "sepal_width", "petal_length", "petal_width"], iris.data.T, strict=True)
    )
    db = rw.from_table({**table, "class": iris.target_names[iris.target]}, target="class")
    for column, cuts in db.cuts.items():
        print(f"{column} is cut at {' and '.join(map(str, cuts))}")
    classes = [item for item in db.items if item.startswith("class=")]
    return rw.mine_rules(db, min_count=10, min_confidence=0.1, consequent_items=classes), classes


def main():
    rules, classes = class_rules()
    print(f"\n{len(rules)} rules predict a class.")
    for ranking in (["count", "confidence"], ["lift", "conviction", "count"]):
        print(f"\nThe best by {', then '.join(ranking)}:")
        for species in classes:
            best = rules.containing(consequent=species).sort(ranking)[:1]
            figures = ", ".join(f"{name} {best[name][0]:.4g}" for name in ranking)
            print(f"  {', '.join(best['antecedent'][0])} => {species}  ({figures})")


if __name__ == "__main__":
    main()
