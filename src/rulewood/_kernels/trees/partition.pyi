from typing import final

@final
class Dealer: ...
