import pytest

from tests.mocks.fixtures import (  # noqa: F401
    app_pem,
    github,
    gitlab,
    mollie,
    paddle,
    rsa_key,
    shopify,
    stripe,
)
from tests.tenants.helpers import LOOPBACK, customer_server, with_tenants


@pytest.fixture
def project(project):
    return with_tenants(project, LOOPBACK)


@pytest.fixture
def customer():
    with customer_server() as server:
        yield server
