import pytest

from hookgate_workers.providers.catalog import api_for
from tests.mocks.fixtures import (  # noqa: F401
    app_pem,
    config_for,
    foreign,
    github,
    gitlab,
    mollie,
    paddle,
    rsa_key,
    shopify,
    store,
    stripe,
)


@pytest.fixture
def connect(store):  # noqa: F811 (the fixture imported above)
    """Makes the API of a source that points at a mock. Each call is like another worker."""
    made = []

    def make(mock, **api):
        config = config_for(mock, api)
        made.append(api_for(config, next(iter(config.sources)), store))
        return made[-1]

    yield make
    for api in made:
        api.client.close()
