"""The mocks as fixtures, and configurations and events that point at them."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import jwt
import msgspec
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from hookgate.config.schema import Config
from hookgate.event import Event
from tests.mocks.github import APP_ID, TOKEN, MockGitHub
from tests.mocks.gitlab import MockGitLab
from tests.mocks.mollie import MockMollie
from tests.mocks.paddle import MockPaddle
from tests.mocks.server import MockApi
from tests.mocks.shopify import MockShopify
from tests.mocks.stripe import KEY, MockStripe

LATE = 31  # an event's age once the default lag has passed
APP = {"token_env": None, "app_id": APP_ID, "private_key_env": "APP_KEY"}


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    with MockGitHub() as mock:
        yield mock


@pytest.fixture
def stripe(monkeypatch):
    monkeypatch.setenv("STRIPE_TOKEN", KEY)
    with MockStripe() as mock:
        yield mock


def _fixture_of(kind):
    name = kind.__name__.removeprefix("Mock").lower()

    @pytest.fixture(name=name)
    def fixture(monkeypatch):
        with kind() as mock:
            monkeypatch.setenv(f"{name.upper()}_TOKEN", *mock.tokens)
            yield mock

    return fixture


gitlab, mollie, paddle, shopify = map(
    _fixture_of, (MockGitLab, MockMollie, MockPaddle, MockShopify)
)


@pytest.fixture
def store(project):
    return project.store


@pytest.fixture
def foreign():
    """Another origin, which must never be asked anything."""
    with MockApi() as mock:
        yield mock
    assert mock.calls == []


@pytest.fixture(scope="session")
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture
def app_pem(github, rsa_key, monkeypatch):
    """Makes `github` know an App, whose key is in APP_KEY."""
    pem = rsa_key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    ).decode()
    github.app_key = jwt.Key.load(rsa_key.public_key(), "RS256")
    monkeypatch.setenv("APP_KEY", pem)
    return pem


def config_for(mock, api=None, *, name=None, **source):
    """One source, named after the mock's sender, whose API is the mock."""
    sender = type(mock).__name__.removeprefix("Mock").lower()
    api = {"token_env": f"{sender.upper()}_TOKEN", "base_url": mock.url, **(api or {})}
    table = {"sender": sender, "api": api, **source}
    return msgspec.convert({"sources": {name or sender: table}}, Config)


def event_of(type, data, *, age=0, id=None, headers=None, tenant=None):
    return Event(
        id=id or str(uuid.uuid4()),
        source="any",
        type=type,
        body=data if isinstance(data, bytes) else json.dumps(data).encode(),
        headers=headers or {},
        tenant=tenant,
        received_at=datetime.now(UTC) - timedelta(seconds=age),
    )


def point_at(project, github, more="", **options):
    """Gives a project one source, `github`, whose API is the mock. `more` goes on in its table."""
    sources = f"""
        [sources.github]
        sender = "github"
        secret_env = "SECRET"

        [sources.github.api]
        token_env = "GITHUB_TOKEN"
        base_url = "{github.url}"
    """
    project.configure(more, sources=sources, **options)
