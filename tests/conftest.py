from contextlib import ExitStack
from itertools import count

import pytest

from tests.servers import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `covey serve` with default settings, for all tests that do it no harm."""
    with Server(tmp_path_factory.mktemp("covey")) as running:
        yield running


@pytest.fixture(scope="session")
def api(server):
    return server.api


@pytest.fixture
def start_server(tmp_path):
    """Starts a `covey serve` for this test alone. Keywords are settings."""
    numbers = count()
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(Server(tmp_path / str(next(numbers)), **settings))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the end of the shared server's log."""
    report = yield
    if report.failed and (running := getattr(item, "funcargs", {}).get("server")):
        report.sections.append(("server log", running.log[-4000:].replace("\\n", "\n")))
    return report
