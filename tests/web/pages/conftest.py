import pytest

from tests.web.pages.forms import log_in


@pytest.fixture
def operator(app, token):
    return log_in(app, token)
