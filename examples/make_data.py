"""Makes the example data in this folder. All of it is synthetic, and the seed fixes every row.

orders.csv is a shop's log for 2025, baskets.csv holds the same orders, one a line, and products.csv describes
the products. Some orders are top-ups and some are a week's shopping, so nearly any two products, such as
apples and cheese, meet more often than independence would have it. Planted in the orders:

- bread and butter bring milk, beer brings crisps, and shampoo brings conditioner, everywhere and all year;
- pasta brings tomato sauce, but less often from July on;
- coffee brings sugar in the north store only;
- an order with coffee seldom has tea;
- a razor brings blades in the customer's next order;
- fish and lemons go together, but only because the south store sells far more of both;
- candles and olives go together, but only because one customer keeps buying both.

deliveries.csv is a table for trees, with a numeric target (`minutes`) and a class (`late`).

tickets.csv is a help desk's table for segments. Three groups of tickets are more often `late`: billing or
refunds by email, those opened from 17 to 20 o'clock with over 30 in the queue, and those of no known region
from customers of up to 24 months. The `cost` is skewed, and higher for faults or setup by phone.
"""

import csv
import random
import sys
from datetime import date, timedelta
from pathlib import Path

# Each product's share of middling orders, its price, and its row in products.csv.
PRODUCTS = {
    "bread": (0.30, 2.4, "Sourdough loaf", "bakery", "fresh"),
    "rolls": (0.10, 1.6, "Seeded rolls", "bakery", "fresh"),
    "butter": (0.24, 2.9, "Salted butter", "dairy", "fresh"),
    "milk": (0.20, 1.2, "Whole milk", "dairy", "fresh"),
    "eggs": (0.20, 3.1, "Free-range eggs", "dairy", "fresh"),
    "cheese": (0.16, 4.5, "Mature cheddar", "dairy", "fresh"),
    "yogurt": (0.12, 1.5, "Greek yogurt", "dairy", "fresh"),
    "apples": (0.18, 2.2, "Red apples", "produce", "fresh"),
    "bananas": (0.14, 1.3, "Ripe bananas", "produce", "fresh"),
    "onions": (0.08, 0.9, "Brown onions", "produce", "fresh"),
    "lemons": (0.02, 1.1, "Unwaxed lemons", "produce", "fresh"),
    "fish": (0.02, 7.5, "Cod fillets", "seafood", "fresh"),
    "pasta": (0.14, 1.4, "Dried penne", "staples", "pantry"),
    "rice": (0.08, 2.0, "Basmati rice", "staples", "pantry"),
    "sugar": (0.05, 1.1, "Cane sugar", "staples", "pantry"),
    "tomato sauce": (0.04, 2.1, "Tomato and basil sauce", "jars", "pantry"),
    "jam": (0.06, 2.6, "Strawberry jam", "jars", "pantry"),
    "olives": (0.005, 3.2, "Green olives", "jars", "pantry"),
    "crisps": (0.06, 1.8, "Sea salt crisps", "snacks", "pantry"),
    "chocolate": (0.10, 2.3, "Dark chocolate", "snacks", "pantry"),
    "coffee": (0.16, 5.9, "Ground coffee", "hot drinks", "drinks"),
    "tea": (0.12, 3.0, "Breakfast tea", "hot drinks", "drinks"),
    "beer": (0.13, 6.5, "Pale ale", "alcohol", "drinks"),
    "wine": (0.04, 9.0, "Red wine", "alcohol", "drinks"),
    "soap": (0.05, 1.7, "Hand soap", "toiletries", "household"),
    "shampoo": (0.06, 3.8, "Mild shampoo", "toiletries", "household"),
    "conditioner": (0.02, 3.9, "Mild conditioner", "toiletries", "household"),
    "razor": (0.04, 8.0, "Safety razor", "toiletries", "household"),
    "blades": (0.02, 4.2, "Razor blades", "toiletries", "household"),
    "candles": (0.005, 4.0, "Dinner candles", "home", "household"),
}
STORES = ("centre", "north", "south")
N_ORDERS, N_CUSTOMERS, N_DELIVERIES, N_TICKETS = 2000, 200, 300, 3000


def draw_basket(rng, store, day, previous):
    odds = {product: share / (1 - share) for product, (share, *_) in PRODUCTS.items()}
    if store == "south":
        odds["fish"] = odds["lemons"] = 0.5
    basket = set()
    while not basket:
        appetite = rng.lognormvariate(0, 0.9)
        basket = {product for product in PRODUCTS if rng.random() > 1 / (1 + appetite * odds[product])}
    if "coffee" in basket and rng.random() < 0.85:
        basket.discard("tea")
    planted = [
        ({"bread", "butter"} <= basket, "milk", 0.75),
        ("beer" in basket, "crisps", 0.6),
        ("shampoo" in basket, "conditioner", 0.55),
        ("pasta" in basket, "tomato sauce", 0.85 if day.month < 7 else 0.3),
        ("coffee" in basket, "sugar", 0.7 if store == "north" else 0),
        ("razor" in previous, "blades", 0.6),
    ]
    return basket | {then for applies, then, chance in planted if applies and rng.random() < chance}


def draw_orders(rng):
    previous = {}
    for number in range(N_ORDERS):
        day = date(2025, 1, 1) + timedelta(number * 365 // N_ORDERS)
        regular = number % 28 == 0
        customer = 0 if regular else 1 + int(rng.random() * (N_CUSTOMERS - 1))
        store = STORES[customer % len(STORES)]
        basket = draw_basket(rng, store, day, previous.get(customer, ()))
        previous[customer] = basket | ({"candles", "olives"} if regular else set())
        yield 1001 + number, sorted(previous[customer]), store, f"C{customer + 1:03}", day


def draw_amount(rng, product):
    (quantity,) = rng.choices([1, 2, 3], [7, 2, 1])
    return f"{quantity * PRODUCTS[product][1]:.2f}"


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


def draw_ticket(rng):
    topic = rng.choice(["account", "billing", "delivery", "faults", "refunds", "setup"])
    channel = rng.choice(["chat", "email", "phone"])
    (region,) = rng.choices(["east", "north", "south", "west", ""], [2, 2, 2, 2, 1.5])
    hour, queue, months = int(rng.random() * 24), int(rng.random() * 60), int(rng.random() * 60)
    slow = (
        (topic in ("billing", "refunds") and channel == "email")
        or (17 <= hour <= 20 and queue > 30)
        or (not region and months <= 24)
    )
    cost = rng.lognormvariate(2.9 if topic in ("faults", "setup") and channel == "phone" else 2, 0.9)
    late = rng.random() < (0.5 if slow else 0.08)
    return topic, channel, region, hour, queue, months, f"{cost:.2f}", "yes" if late else "no"


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def main(folder):
    rng = random.Random(2025)
    orders = list(draw_orders(rng))
    log = [
        (order, product, *about, draw_amount(rng, product))
        for order, basket, *about in orders
        for product in basket
    ]
    header = ("order_id", "product", "store", "customer", "date", "amount")
    write_rows(folder / "orders.csv", [header, *log])
    write_rows(folder / "baskets.csv", [basket for _, basket, *_ in orders])
    products = [(product, *about) for product, (_, _, *about) in PRODUCTS.items()]
    write_rows(folder / "products.csv", [("product", "name", "category", "department"), *products])
    rng = random.Random(2025)
    header = ("weather", "traffic", "vehicle", "distance_km", "minutes", "late")
    write_rows(folder / "deliveries.csv", [header, *(draw_delivery(rng) for _ in range(N_DELIVERIES))])
    rng = random.Random(2025)
    header = ("topic", "channel", "region", "opened_at", "queue", "months", "cost", "late")
    write_rows(folder / "tickets.csv", [header, *(draw_ticket(rng) for _ in range(N_TICKETS))])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
