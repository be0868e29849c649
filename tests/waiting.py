import inspect
import time


def wait_for(condition, timeout=30, *, interval=0.05):
    """Poll until ``condition()`` is true and return its value; fail the test after ``timeout`` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still {value!r} after {timeout} s: {_source(condition)}")
        time.sleep(interval)
    return value


def _source(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
