import pytest

from tests.web.seeded import Seeded
from web import create_app


@pytest.fixture
def lab(tmp_path, redis_url):
    return Seeded(tmp_path, redis_url)


@pytest.fixture
def app(lab):
    return create_app(lab.settings)


@pytest.fixture
def token(lab, app):
    return lab.settings.token_file.read_text().strip()


@pytest.fixture
def api(app, token):
    """Call it with a method and a path under /api/v1."""
    client = app.test_client()
    headers = {"Authorization": f"Bearer {token}"}
    return lambda method, path, **options: client.open(
        f"/api/v1{path}", method=method, headers=headers, **options
    )
