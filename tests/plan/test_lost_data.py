import pytest
from msgspec.structs import replace

from nodeops.plan import plan
from tests.plan.scene import Cloud, Rack, Scene, jobs


@pytest.mark.parametrize("provider", [Cloud, Rack])
def test_after_a_loss_nothing_boots_while_a_forgotten_call_could_still_make_a_machine(provider):
    scene = Scene(provider)
    scene.queue = jobs(1)
    # 25 s to begin a call, 60 s for it to take effect, and 60 s for the list to show it.
    for ago, boots in ((61, False), (144, False), (146, True)):
        decided = plan(replace(scene.snapshot(), lost_at=scene.now - ago), scene.settings, scene.now)
        assert any(move.new.life for move in decided.moves) == boots
