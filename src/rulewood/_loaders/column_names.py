"""What people call their columns. A name only ever supports a message; it chooses no column."""

import re

_KEY = r"[ _.-]?(?:id|no|nr|num|number|key)\.?"
ID_NAME = re.compile(
    r"(?i)(?:order|transaction|trans|txn?|invoice|basket|receipt|ticket|bill|session|cart)"
    rf"(?:{_KEY})?|t?id|(?:customer|member|user|visit|sale){_KEY}"
)
ITEM_NAME = re.compile(r"(?i)(?:item|product|article|sku|stock|description).{0,12}")
BASKET_NAME = re.compile(
    r"(?i)(?:item|product|article|sku)(?:s|\(s\)|[ _]?(?:list|set)s?)?|baskets?|transactions?"
)
