"""Draws the README's two pictures from the example data. Run: python examples/readme_pictures.py [FOLDER]"""

import io
import sys
from pathlib import Path

from PIL import Image

import rulewood as rw
from rulewood import plot

examples = Path(__file__).parent
folder = Path(sys.argv[1]) if len(sys.argv) > 1 else examples.parent / "docs" / "images"
folder.mkdir(exist_ok=True)

db = rw.from_log(examples / "orders.csv", transaction="order_id", item="product")
rules = rw.mine_rules(db, min_count=8, min_confidence=0.2)
deliveries = rw.read_table(examples / "deliveries.csv")
model = rw.TreeClassifier().fit(deliveries.drop_columns(["minutes", "late"]), deliveries["late"])

for name, ax in {"scatter": plot.scatter(rules), "tree": plot.tree(model)}.items():
    picture = io.BytesIO()
    ax.figure.savefig(picture, dpi=110)
    # A palette makes the file a third of the size.
    Image.open(picture).convert("RGB").quantize(255).save(folder / f"{name}.png", optimize=True)
