import pytest

from flowctl.authoring import link
from flowctl.config import settings
from flowctl.spec.requests import Mask


@pytest.fixture
def configure(monkeypatch, tmp_path):
    """Sets environment variables for one test, with settings read afresh from an empty home."""

    def configure(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        settings.current.cache_clear()

    configure(FLOWCTL_HOME=tmp_path)
    yield configure
    settings.current.cache_clear()


@pytest.fixture
def masked():
    """The secrets that the code under test has asked its runner to hide."""
    secrets = set()

    def listen(request):
        if isinstance(request, Mask):
            secrets.update(request.secrets)
        return alone(request)

    alone = link.connect(listen)
    yield secrets
    link.connect(alone)
