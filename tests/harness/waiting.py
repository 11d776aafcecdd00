"""Waiting for something to happen, without guessing how long it takes."""

import time

# Only a hang reaches this: it is far above what any step needs, under sanitizers too.
PATIENCE_SECONDS = 30


def wait_until(condition, description, timeout=PATIENCE_SECONDS):
    """Polls `condition` and returns its first true result."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while True:
        result = condition()
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {description}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
