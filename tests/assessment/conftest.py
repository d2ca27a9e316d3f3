import pytest

import rulewood as rw


@pytest.fixture(scope="session")
def groceries(shared):
    """The transactions, and their 5,668 rules of support 0.001 and confidence 0.5."""
    db = rw.from_baskets(shared / "data/baskets/groceries.csv")
    return db, rw.mine_rules(db, min_support=0.001, min_confidence=0.5)
