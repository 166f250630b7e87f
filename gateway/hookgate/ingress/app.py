"""The application of a process that is ours alone: `hookgate serve`."""

import asyncio
import multiprocessing
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from hookgate.config.loading import load_config
from hookgate.ingress.core import Endpoints, Ingress
from hookgate.ingress.routes import Routes
from hookgate.process.startup import tune_memory
from hookgate.telemetry.logs import configure_logging


def create_app() -> Routes:
    configure_logging()
    endpoints = Endpoints(load_config())
    for name in endpoints.config.sources:
        _ = endpoints[name]  # now, so that no delivery waits for it
    ingress: Ingress

    @asynccontextmanager
    async def lifespan(_app: object) -> AsyncIterator[dict[str, object]]:
        nonlocal ingress
        ingress = Ingress(endpoints, is_embedded=False)
        tune_memory()
        watching = asyncio.create_task(_end_with_parent())
        yield {"note_refusal": partial(ingress.reporter.refused, "")}
        watching.cancel()
        ingress.chores.cancel()
        await asyncio.wait([ingress.chores])

    return Routes(endpoints.config, lambda: ingress, own_paths=True, lifespan=lifespan)


async def _end_with_parent() -> None:
    """An orphan would keep the port from its successor."""
    if parent := multiprocessing.parent_process():
        while parent.is_alive():
            await asyncio.sleep(1)
        signal.raise_signal(signal.SIGTERM)
