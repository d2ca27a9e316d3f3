"""Makes the example data in this folder. All of it is synthetic, and the seed fixes every row.

orders.csv is a shop's log for 2025, and baskets.csv holds the same orders, one a line. Planted in them:

- bread and butter bring milk, and beer brings crisps, everywhere and all year;
- pasta brings tomato sauce, but less often from July on;
- coffee brings sugar in the north store only;
- candles and olives go together, but only because one customer keeps buying both.

deliveries.csv is a table for trees, with a numeric target (`minutes`) and a class (`late`).
"""

import csv
import random
import sys
from datetime import date, timedelta
from pathlib import Path

SHARE_OF_ORDERS = {
    **{"bread": 0.34, "butter": 0.26, "milk": 0.22, "eggs": 0.20, "apples": 0.18, "cheese": 0.16},
    **{"coffee": 0.16, "beer": 0.14, "pasta": 0.14, "bananas": 0.14, "yogurt": 0.12, "tea": 0.10},
    **{"rice": 0.08, "onions": 0.08, "crisps": 0.06, "jam": 0.06, "sugar": 0.05, "soap": 0.05},
    **{"tomato sauce": 0.04, "wine": 0.04, "olives": 0.005, "candles": 0.005},
}
STORES = ("centre", "north", "south")
N_ORDERS, N_CUSTOMERS, N_DELIVERIES = 1500, 200, 300


def draw_basket(rng, store, day):
    basket = set()
    while not basket:
        basket = {product for product, share in SHARE_OF_ORDERS.items() if rng.random() < share}
    planted = [
        ({"bread", "butter"}, "milk", 0.75),
        ({"beer"}, "crisps", 0.6),
        ({"pasta"}, "tomato sauce", 0.85 if day.month < 7 else 0.3),
        ({"coffee"}, "sugar", 0.7 if store == "north" else 0),
    ]
    return basket | {then for given, then, chance in planted if given <= basket and rng.random() < chance}


def draw_orders(rng):
    for number in range(N_ORDERS):
        day = date(2025, 1, 1) + timedelta(number * 365 // N_ORDERS)
        regular = number % 75 == 0
        customer = 0 if regular else 1 + int(rng.random() * (N_CUSTOMERS - 1))
        store = STORES[customer % len(STORES)]
        basket = draw_basket(rng, store, day) | ({"candles", "olives"} if regular else set())
        yield 1001 + number, sorted(basket), store, f"C{customer + 1:03}", day


def draw_delivery(rng):
    (weather,) = rng.choices(["dry", "rain", "snow"], [6, 3, 1.5])
    (traffic,) = rng.choices(["light", "heavy"], [3, 2])
    (vehicle,) = rng.choices(["bike", "van"])
    distance = round(0.5 + 11.5 * rng.random(), 1)
    pace = 4 if vehicle == "bike" else 3 if traffic == "heavy" else 1.5
    minutes = round(6 + distance * pace + (12 if weather == "snow" else 0) + 24 * rng.random())
    held_up = distance > 7 if vehicle == "bike" else traffic == "heavy" and weather == "rain"
    late = (weather == "snow" or held_up) != (rng.random() < 0.03)
    return weather, traffic, vehicle, distance, minutes, "yes" if late else "no"


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def main(folder):
    rng = random.Random(2025)
    orders = list(draw_orders(rng))
    log = [(order, product, *about) for order, basket, *about in orders for product in basket]
    write_rows(folder / "orders.csv", [("order_id", "product", "store", "customer", "date"), *log])
    write_rows(folder / "baskets.csv", [basket for _, basket, *_ in orders])
    header = ("weather", "traffic", "vehicle", "distance_km", "minutes", "late")
    write_rows(folder / "deliveries.csv", [header, *(draw_delivery(rng) for _ in range(N_DELIVERIES))])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
