"""Threads that respect the limits set for NumPy, by the user or by joblib."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """Return the number of threads that NumPy may use."""
    return max((library["num_threads"] for library in _blas().info()), default=1)


def in_threads(job: Callable[[Any], Any], parts: Iterable[Any]) -> list[Any]:
    """Run a job on each part, in threads that each have a single-threaded BLAS."""
    parts = list(parts)
    if len(parts) < 2 or (threads := thread_count()) == 1:
        return [job(part) for part in parts]
    # scikit-learn's settings belong to one thread. If it is not yet imported, none is set.
    sklearn = sys.modules.get("sklearn")
    settings = sklearn.get_config() if sklearn else {}

    def start_thread() -> None:
        _blas().limit(limits=1)
        if sklearn:
            sklearn.set_config(**settings)

    # Some BLAS builds keep one limit for the process, and others one for each thread.
    with _blas().limit(limits=1):
        pool = ThreadPoolExecutor(threads, initializer=start_thread)
        try:
            return list(pool.map(job, parts))
        finally:
            pool.shutdown(cancel_futures=True)
