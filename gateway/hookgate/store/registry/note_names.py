"""The names of the notes and locks that catch-up and the senders' APIs keep."""

import hashlib


def catch_up_name(source: str, tenant: str) -> str:
    return f"{source}/{tenant}" if tenant else source


def catch_up_status(source: str) -> str:
    return f"catch-up:{source}"


def catch_up_state(source: str, tenant: str) -> str:
    return f"catch-up-state:{catch_up_name(source, tenant)}"


def catch_up_request(source: str, tenant: str) -> str:
    return f"catch-up-request:{catch_up_name(source, tenant)}"


def catch_up_lock(source: str, tenant: str) -> str:
    return f"catch-up:{catch_up_name(source, tenant)}"


def rate_limit(base_url: str, quota: str) -> str:
    """A digest, since `quota` can hold a secret."""
    return "rate-limit:" + hashlib.sha256(f"{base_url} {quota}".encode()).hexdigest()[:24]


def doubt(source: str, entity: str, tenant: str | None) -> str:
    return f"doubt:{source}:{entity}" + (f"\n{tenant}" if tenant else "")
