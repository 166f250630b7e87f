from tests.mocks.fixtures import (  # noqa: F401
    app_pem,
    foreign,
    github,
    gitlab,
    paddle,
    rsa_key,
    store,
    stripe,
)
