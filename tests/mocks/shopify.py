"""Shopify's GraphQL Admin API, for the queries that hookgate makes."""

import re

from tests.mocks.github import stamp
from tests.mocks.server import MockApi, Reply

SHOP = "acme.myshopify.com"
TIME = 1_700_000_000


def throttled(cost, available, restore_rate):
    bucket = {
        "maximumAvailable": 2000,
        "currentlyAvailable": available,
        "restoreRate": restore_rate,
    }
    about = {"requestedQueryCost": cost, "actualQueryCost": None, "throttleStatus": bucket}
    errors = [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}]
    return Reply(200, {"errors": errors, "extensions": {"cost": about}})


class MockShopify(MockApi):
    """`objects` maps a global ID to its state. A path may start with a shop's domain."""

    def __init__(self):
        super().__init__()
        self.tokens = {"shpat_mock_token"}
        self.objects = {}
        self.scopes = ["read_orders", "read_products"]
        for start in ("", "/{shop}"):
            self.route("POST", start + "/admin/api/{version}/graphql.json", self._graphql)

    def put(self, kind, number, version=0):
        id = f"gid://shopify/{kind}/{number}"
        self.objects[id] = {"id": id, "updatedAt": stamp(TIME + version)}
        return self.objects[id]

    def refuse(self, call):
        if call.headers.get("x-shopify-access-token") not in self.tokens:
            return Reply(401, {"errors": "[API] Invalid API key or access token"})
        return None

    def _graphql(self, call, *_):
        if "currentAppInstallation" in call.json["query"]:
            app = {"accessScopes": [{"handle": scope} for scope in self.scopes]}
            data = {"shop": {"myshopifyDomain": SHOP}, "currentAppInstallation": app}
            return Reply(200, {"data": data})
        alias, field = re.search(r"(\w+): (\w+)\(id: \$id\)", call.json["query"]).groups()
        if field == "customer" and "read_customers" not in self.scopes:
            denied = {"message": "Access denied for customer field.", "path": [alias]}
            return Reply(200, {"data": {alias: None}, "errors": [denied]})
        return Reply(200, {"data": {alias: self.objects.get(call.json["variables"]["id"])}})
