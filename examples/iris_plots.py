"""Draws the class rules of the Iris data twice: support against confidence, and lift against conviction.

The data are R. A. Fisher's (1936), as scikit-learn ships them; the two views follow chapter 12 of Zaki and
Meira's "Data Mining and Machine Learning". Run: python examples/iris_plots.py [FILE]
"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

import rulewood as rw
from rulewood import plot

iris = load_iris()
table = {name.removesuffix(" (cm)"): iris.data[:, at] for at, name in enumerate(iris.feature_names)}
db = rw.from_table({**table, "class": iris.target_names[iris.target]}, target="class")
classes = [f"class={name}" for name in iris.target_names]
rules = rw.mine_rules(db, min_count=10, min_confidence=0.1, consequent_items=classes)
print(rules.sort(["count", "confidence"]))

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
plot.scatter(rules, color="consequent", ax=left).get_legend().remove()
plot.scatter(rules, x="lift", y="conviction", color="consequent", ax=right)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "iris_rules.png")
