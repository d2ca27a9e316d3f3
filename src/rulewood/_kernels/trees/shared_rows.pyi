from typing import final

@final
class SharedRows: ...
