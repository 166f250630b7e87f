"""The JSON API, under /api/v1/."""

from hookgate.console.api import access, events, health, openapi, tasks, tenants, transfers
from hookgate.console.api.routing import blueprint

__all__ = ["access", "blueprint", "events", "health", "openapi", "tasks", "tenants", "transfers"]
