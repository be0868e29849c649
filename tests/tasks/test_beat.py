PIPE_THAT_STAYS_FULL = """
import math
import tasks.beat
from tasks.celery import app, context

current = context()
current.store.trigger_pipe.take_trigger()
(current.settings.state_dir / "bell").write_text("\\n")
tasks.beat.send_triggered_tasks = lambda *_: None

scheduler = tasks.beat.BeatScheduler(app, lazy=True)
scheduler._settings, scheduler._next_entry_at = current.settings, math.inf
print(*(scheduler.tick() for _ in range(4)))
"""


def test_the_trigger_pipe_wakes_beat_but_cannot_keep_it_from_sleeping(run_with_app):
    assert run_with_app(PIPE_THAT_STAYS_FULL).stdout.split() == ["0", "0.25", "0", "0.25"]
