"""How to read a file that was given as baskets, but is a log, a one-hot table or records."""

from typing import Literal

from rulewood._loaders.baskets.options import as_typed
from rulewood._loaders.baskets.sample_checks import Sample
from rulewood._loaders.column_names import ID_NAME, ITEM_NAME
from rulewood._runtime.errors import by_interface
from rulewood._tables.core.names import stand_in_name
from rulewood._tables.text.header_evidence import is_number_or_date

Shape = Literal["log", "table", "onehot"]


def how_to_read(body: Sample, names: list[str] | None, sep: str | None, likeliest: Shape) -> str:
    """A call for each shape, the `likeliest` first. `names` is None if the file has no header."""
    # Blanks between two columns are never found by themselves.
    file = {"sep": " " if sep == " " else None, "header": None if names else False}
    known = [*(names or ()), *map(stand_in_name, range(len(names or ()), max(body.width, 2)))]
    transaction, item = (known[position] for position in _likely_log_columns(body, known))
    calls = {
        "log": ("a row per transaction and item", "", as_typed(transaction=transaction, item=item, **file)),
        "table": ("records", "--table", as_typed(**file)),
        "onehot": ("a column per item", "--onehot", as_typed(**file)),
    }
    ways = []
    for shape in sorted(calls, key=lambda shape: shape != likeliest):
        what, flag, options = calls[shape]
        python = f"from_{shape}(source{', ' * bool(options)}{options})"
        ways.append(f"{what} with {by_interface(python, f'{flag} {options}'.strip())}")
    return f"Read {ways[0]}; {ways[1]}; or {ways[2]}."


def _likely_log_columns(body: Sample, names: list[str]) -> tuple[int, int]:
    """The positions of the transaction and of the item."""
    if len(body.columns) < 2:
        return 0, 1
    positions = range(len(body.columns))
    numeric = [all(map(is_number_or_date, filter(None, column))) for column in body.columns]
    whole = ["".join(column).isdigit() for column in body.columns]

    def as_id(at: int) -> tuple[int, ...]:
        return bool(ID_NAME.fullmatch(names[at])), whole[at] or not numeric[at], body.runs(at), whole[at], -at

    def as_item(at: int) -> tuple[int, ...]:
        variety = min(len(set(body.columns[at])), 12)  # a quantity has less
        return (
            bool(ITEM_NAME.fullmatch(names[at])),
            not body.runs(at),
            not numeric[at],
            whole[at],
            variety,
            -at,
        )

    transaction = max(positions, key=as_id)
    return transaction, max((at for at in positions if at != transaction), key=as_item)
