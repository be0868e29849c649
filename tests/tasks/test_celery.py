RELEASED_NAMES = """
    await_drained cancel_jobs check_ready chore destroy destroy_strays drain poll_provider poll_scheduler
    providers_tick reconcile set_weights start tick
"""


def test_every_released_task_name_is_known_and_every_route_names_a_task(run_with_app):
    """A message that is queued during an upgrade has the older release's name."""
    done = run_with_app("print(*tasks.app.tasks); print(*tasks.app.conf.task_routes)")
    known, routed = (set(line.split()) for line in done.stdout.splitlines())
    assert {f"nodeops.{name}" for name in RELEASED_NAMES.split()} | routed <= known


def test_a_task_is_followed_by_a_garbage_collection_but_not_each_time(run_with_app):
    code = """
import gc, weakref
gc.disable()

class Cycle:
    def __init__(self):
        self.itself = self

for _ in range(2):
    garbage = weakref.ref(Cycle())
    tasks.loop.tick.apply()
    print("kept" if garbage() else "freed")
"""
    assert run_with_app(code).stdout.split() == ["freed", "kept"]


def test_a_plain_celery_worker_gets_the_mended_pool(run_with_app):
    done = run_with_app("print(tasks.app.WorkController().pool_cls.__module__)")
    assert done.stdout.split() == ["tasks.prefork"]
