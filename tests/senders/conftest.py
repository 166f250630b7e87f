import pytest

from tests.mocks.server import MockApi


@pytest.fixture
def host():
    with MockApi() as mock:
        yield mock
