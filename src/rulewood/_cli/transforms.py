"""The flags that give DATA a product table, other items or later trips."""

from typing import TYPE_CHECKING

from rulewood._cli.parser import Args, Parser

if TYPE_CHECKING:
    from rulewood._transactions.transactions import Transactions

# The flags that name a kept column.
NAMING_KEPT_COLUMNS = ("next_by", "next_time")


def add_transform_options(parser: Parser) -> None:
    pass


def transformed(db: "Transactions", args: Args) -> "Transactions":
    return db
