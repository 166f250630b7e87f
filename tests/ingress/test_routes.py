"""Which source and tenant a path leads to."""

import pytest
from starlette.testclient import TestClient

from hookgate.ingress.routes import Routes
from hookgate.senders import Reply


class Echo:
    async def take(self, source, tenant, *_):
        return Reply(200, f"{source}:{tenant}".encode())

    async def is_ready(self):
        return True


@pytest.mark.parametrize("root", ["", "/hooks"])
def test_tenants_urls_take_no_path_that_is_anothers(project, root):
    shops = '[sources.shops]\nsender = "shopify"\ntenant = "url"\npath = ["/", "/hooks", "/in/"]'
    project.configure(f'path = "/in/shop"\n{shops}')
    client = TestClient(Routes(project.config, Echo, own_paths=True), root_path=root)
    expected = {
        "/healthz": "alive\n",
        "/readyz": "ready\n",
        "/hooks/shops/healthz": "shops:healthz",
        "/in/a%2Fb": "Not Found",
        "/in/acme//": "Not Found",
    }
    for path, found in {
        "/acme": "shops:acme",
        "/in/a%20b": "shops:a b",
        "/in": "shops:",
        "/in/shop": "shop:",
        "/hooks/github": "github:",
        "/hooks/shops/acme": "shops:acme",
    }.items():
        expected |= {path: found, f"{path}/": found}
    assert {path: client.get(root + path).text for path in expected} == expected
