from typing import final

MOST_VALUES: int

@final
class Grouper: ...
