"""The decorator for loops that numba compiles."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles a function, with these further options of `numba.njit`.

    The compiled code releases the GIL, so that it can run in threads. It is cached on disk if
    numba finds a folder that it can write to, and is otherwise compiled again in each process.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # numba's "no locator available": no folder is writable
            return njit(nogil=True, **options)(function)

    return decorate
