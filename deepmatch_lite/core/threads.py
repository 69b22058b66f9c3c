"""Threads that respect the limits set for NumPy, by the user or by joblib."""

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
    # Some BLAS builds keep one limit for the process, and others one for each thread.
    with _blas().limit(limits=1):
        pool = ThreadPoolExecutor(threads, initializer=lambda: _blas().limit(limits=1))
        try:
            return list(pool.map(job, parts))
        finally:
            pool.shutdown(cancel_futures=True)
