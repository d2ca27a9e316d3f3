from typing import final

@final
class Profile: ...
