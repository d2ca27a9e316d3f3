from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    sep: str | None = None
    encoding: str = "utf-8"
    sheet: int | str = 0
