"""Starting the ingress under uvicorn."""

from contextlib import suppress

import uvicorn
from uvicorn.supervisors import Multiprocess

from hookgate.config.schema import Config
from hookgate.config.sources import receiver_of
from hookgate.errors import ConfigError, StoreError
from hookgate.ingress.connection import Connection
from hookgate.ingress.deadlines import LONGEST_WAIT
from hookgate.process.startup import require_free
from hookgate.store.registry.tenants import Tenants
from hookgate.store.store import Store
from hookgate.telemetry.logs import log

# uvloop accepts one connection from each listening descriptor in a turn of its loop. With only one,
# the last of a burst of a thousand waits for a second.
_ACCEPTS = 64


class _Processes(Multiprocess):
    def terminate_all(self) -> None:
        # uvicorn would go on listening, so a proxy would wait here rather than try another ingress.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def serve(config: Config, host: str, port: int, processes: int) -> None:
    if not config.sources:
        raise ConfigError("the configuration has no [sources.NAME], so nothing could arrive")
    for name in config.sources:
        receiver_of(config, name)
    try:
        store = Store(config)
        if any(source.has_tenant_urls for source in config.sources.values()):
            Tenants(config, store.redis).require_key()
        store.intake.check()
        store.database.open()
    except StoreError as error:  # it may come back, and is checked on each connection
        log.warning("starting without Redis", error=str(error))
    require_free(host, port)
    log.info("ingress", host=host, port=port, sources=" ".join(config.sources))
    settings = uvicorn.Config(
        "hookgate.ingress.app:create_app",
        factory=True,
        host=host,
        port=port,
        workers=processes,
        loop="uvloop",
        http=Connection,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=4096,
        timeout_graceful_shutdown=LONGEST_WAIT + 1,
    )
    listener = settings.bind_socket()
    listeners = [listener, *(listener.dup() for _ in range(_ACCEPTS - 1))]
    with suppress(KeyboardInterrupt):
        if processes > 1:
            _Processes(settings, listeners).run()
        else:
            uvicorn.Server(settings).run(listeners)
