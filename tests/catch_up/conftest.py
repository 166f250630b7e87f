from tests.mocks.fixtures import app_pem, foreign, github, rsa_key, store, stripe  # noqa: F401
