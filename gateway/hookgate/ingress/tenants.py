"""The receivers of tenants that have their own URLs and secrets."""

from redis import Redis

from hookgate.config.schema import Config
from hookgate.errors import HookgateError, Refused
from hookgate.ingress.endpoint import Endpoint
from hookgate.senders import Receiver
from hookgate.store.registry.cache import RecordCache
from hookgate.store.registry.tenants import FITS_URL, Tenant, Tenants
from hookgate.telemetry.logs import log


class TenantReceivers:
    def __init__(self, config: Config, redis: Redis, endpoints: dict[str, Endpoint]) -> None:
        self._endpoints = endpoints
        self._cache = RecordCache(Tenants(config, redis), self._build)
        self.peek = self._cache.peek

    async def fetch(self, source: str, tenant: str, deadline: float) -> Receiver:
        """With the secrets that Redis has now. Raises only Refused."""
        try:
            if FITS_URL.fullmatch(tenant) and (
                found := await self._cache.fetch(source, tenant, deadline)
            ):
                return found
        except HookgateError as error:
            log.error("cannot read a tenant", source=source, tenant=tenant, error=str(error))
            raise Refused("unavailable", "cannot check the delivery now: try again", 503) from None
        raise Refused("unknown_tenant", "no such tenant: check the end of the URL", 404)

    def _build(self, source: str, name: str, tenant: Tenant) -> Receiver:
        return self._endpoints[source].receiver.for_tenant(
            name, tenant.secrets, tenant.verify_token, tenant.account.split()
        )
