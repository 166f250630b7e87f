"""An OpenID provider on loopback: oidc-provider-mock, in a process of its own."""

import sys

import httpx
import pytest

from tests.harness import Process, free_port, is_listening, wait_for

# oidc-provider-mock 0.4 uses names that Authlib 1.10 has dropped. This gives them their new ones.
_MAIN = """
from operator import attrgetter
from authlib.oauth2.rfc6749 import OAuth2Request
from oidc_provider_mock.__main__ import run

for name in ("redirect_uri", "data"):
    setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")))
run()
"""


@pytest.fixture(scope="session")
def provider(tmp_path_factory):
    """A client of it. `PUT /users/NAME` sets a user's claims, and its form takes that as `sub`."""
    port, log = free_port(), tmp_path_factory.mktemp("oidc") / "provider.log"
    command = [sys.executable, "-c", _MAIN, "--port", str(port), "--require-nonce", "true"]
    process = Process(command, log)
    try:
        wait_for(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None, process.output
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            yield client
    finally:
        process.kill_all()


def with_sso(project, issuer, more):
    """`more` holds the table's further keys, such as its roles."""
    project.set_env(CLIENT_SECRET="a-client-secret-of-some-length", no_proxy="127.0.0.1")
    table = f'[console.oidc]\nissuer = "{issuer}"\nclient_id = "hookgate"\n'
    project.configure(f'{table}client_secret_env = "CLIENT_SECRET"\n{more}')
