from contextlib import chdir

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.harness", "tests.audit")

from tests.harness import Project, RedisServer  # noqa: E402 (after asking for the rewrite)

pytest_plugins = ["tests.console.browser", "tests.console.clients", "tests.mocks.receivers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "full_install: `project` hides no installed library")


@pytest.fixture(scope="session", autouse=True)
def outside_the_checkout(tmp_path_factory):
    """The checkout is a project too, and what `scripts/dev` leaves in it changes the defaults."""
    with chdir(tmp_path_factory.mktemp("nowhere")):
        yield


@pytest.fixture
def start_redis(tmp_path):
    """Starts a durable Redis; arguments are further settings, such as "--maxmemory", "8mb"."""
    servers = []

    def start(*arguments, **options):
        servers.append(RedisServer(tmp_path / f"redis-{len(servers)}", *arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def redis_server(start_redis):
    return start_redis()


@pytest.fixture
def project(request, tmp_path, redis_server, monkeypatch):
    """A user's project with a `github` and a `shop` source, on a Redis of its own."""
    plain = not request.node.get_closest_marker("full_install")
    with Project(tmp_path / "project", redis_server.url, monkeypatch, plain=plain) as project:
        yield project
