from typing import final

@final
class TwoWay: ...
