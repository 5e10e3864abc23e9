from tests.cli.conftest import anywhere  # noqa: F401 (a fixture)
