import json
import subprocess
import sys
from pathlib import Path

import pytest

HOSTILE = "x\n2030-01-01T00:00:00+00:00 info    forged\r\x1b[2J\x9b\u2028\u202e"
PROGRAM = """
import logging, sys, threading, warnings
from nodeops.host import logs
from nodeops.model import Event
from nodeops.store.events import log_event

form, text = sys.argv[1:]
logs.configure(form)

def fail():
    raise ValueError(text)

log_event(Event(1, text, "n1", "small", who=text))
logging.getLogger("botocore.credentials").info("Found credentials")
logging.getLogger("library").warning(text)
warnings.warn(text)
thread = threading.Thread(target=fail)
thread.start()
thread.join()
fail()
"""


def logged(form):
    return subprocess.run([sys.executable, "-c", PROGRAM, form, HOSTILE], capture_output=True).stderr.decode()


@pytest.mark.parametrize("form", ["text", "json"])
def test_each_record_is_one_printable_line_even_with_a_traceback(form):
    lines = logged(form).splitlines()
    assert [line.isprintable() and "forged" in line for line in lines] == [True] * 5
    assert ["Traceback" in line for line in lines] == [False, False, False, True, True]


def test_json_gives_an_event_its_fields():
    event, *_, crash = map(json.loads, logged("json").splitlines())
    assert (event["level"], event["node"], event["pool"], event["reason"]) == ("info", "n1", "small", HOSTILE)
    assert crash["traceback"].endswith(f"ValueError: {HOSTILE}")


@pytest.mark.parametrize("file", [None, "/dev/full"])
def test_on_a_full_disk_a_line_is_dropped_without_a_traceback(file):
    # Celery, too, puts something of its own in sys.stderr.
    program = f"""
import logging, sys
from nodeops.host import logs
logs.configure("text", file={file!r})
sys.stderr = sys.stdout
logging.getLogger("nodeops").info("lost")
print("goes on")
logging.getLogger("nodeops").info("%d", "a mistake of ours")
"""
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=full, text=True)
    assert done.stdout.startswith("goes on\n--- Logging error ---") and "No space" not in done.stdout
