import pytest

from nodeops.settings import settings_from
from nodeops.store import Store


@pytest.fixture
def open_store(redis_url, tmp_path):
    def open_store(cluster="lab", url=redis_url):
        return Store(settings_from({"cluster": cluster, "redis_url": url, "state_dir": str(tmp_path)}))

    return open_store


@pytest.fixture
def store(open_store):
    return open_store()
