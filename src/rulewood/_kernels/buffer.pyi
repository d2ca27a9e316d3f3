from typing import final

@final
class Buffer:
    def __new__(cls, item_size: int) -> Buffer: ...
