from types import SimpleNamespace

from nodeops.model import FailureKind, provider_poll
from nodeops.providers import ProviderError
from nodeops.settings import settings_from
from nodeops.steps.context import Context
from nodeops.steps.poll import poll_provider
from tests.waiting import wait_for


def test_a_good_list_makes_the_next_back_off_short_again(redis_url):
    rack = {"type": "command", "start": ["true"], "stop": ["true"]}
    context = Context(settings_from({"cluster": "lab", "redis_url": redis_url, "providers": {"rack": rack}}))
    store, name = context.store, provider_poll("rack")

    def throttled():
        raise ProviderError(FailureKind.THROTTLED, "slow down")

    for machines in (throttled, list, throttled):
        wait_for(lambda: store.throttles.until(name) < store.now())
        context.provider = lambda _, machines=machines: SimpleNamespace(machines=machines)
        assert poll_provider(context, "rack")
    poll = store.views.polls()[name]
    assert 0 < store.throttles.until(name) - (poll.tried_at + poll.took) < 1.3
