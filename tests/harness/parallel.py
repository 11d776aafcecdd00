"""Runs clients side by side."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

# With more workers than cores, some are descheduled in the middle of a request.
MANY_WORKERS = min(2 * len(os.sched_getaffinity(0)) + 1, 64)


def in_parallel(function, arguments):
    """`map`, with a thread for each argument. They all start together."""
    arguments = list(arguments)
    start = threading.Barrier(len(arguments))

    def run(argument):
        start.wait()
        return function(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(run, arguments))


@contextlib.contextmanager
def repeating(step):
    """Calls `step` over and over in another thread for the length of a `with` block."""
    done = threading.Event()

    def run():
        while not done.is_set():
            step()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run)
        try:
            yield
        finally:
            done.set()
            future.result()
