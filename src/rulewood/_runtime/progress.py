"""The progress bar of a long call."""

import sys
import time
from typing import Any

_QUIET_SECONDS = 1.0


def _someone_is_watching() -> bool:
    in_notebook = "ipykernel" in sys.modules
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """A bar on standard error that appears once the call has run for a second.

    `wanted` is the caller's `progress`: None shows it on a terminal or in a notebook, True anywhere.
    """

    def __init__(self, label: str, wanted: bool | None) -> None:
        self._label = label
        self._wanted = wanted
        self._started = time.monotonic()
        self._bar: Any = None

    def show(self, done: int, total: int | None) -> None:
        if self._bar is None:
            if self._wanted is False or time.monotonic() - self._started < _QUIET_SECONDS:
                return
            if self._wanted is None and not _someone_is_watching():
                self._wanted = False
                return
            from tqdm.std import tqdm

            self._bar = tqdm(
                desc=self._label, total=total, initial=done, leave=False, unit="step", miniters=0
            )
        if total != self._bar.total or done < self._bar.n:
            self._bar.total = total
            self._bar.reset()
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
