from typing import final

@final
class ColumnHistogram: ...
