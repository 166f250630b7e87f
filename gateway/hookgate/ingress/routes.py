"""The ingress's URLs, as a Starlette application."""

from collections.abc import Callable, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from hookgate.config.schema import Config
from hookgate.ingress.body import lingering
from hookgate.ingress.core import Ingress, Unavailable
from hookgate.ingress.reporting import CLOSE
from hookgate.senders import OK, Reply

_NO_BODY = {"type": "http.response.body", "body": b""}


class Routes(Router):
    def __init__(
        self,
        config: Config,
        ingress: Callable[[], Ingress | Unavailable],
        *,
        own_paths: bool,
        **options: Any,
    ) -> None:
        """With `own_paths`, each source is at its `path` as well."""
        self._ingress = ingress
        routes = [Route("/healthz", _alive), Route("/readyz", self._ready)]
        # A whole path is never taken for a tenant's URL, even where those start at "/".
        self._sources = {route.path: "" for route in routes}
        self._tenant_sources: dict[str, str] = {}
        for name, source in config.sources.items():
            for given in (f"/hooks/{name}", *(source.paths if own_paths else ())):
                path = given.rstrip("/")
                self._sources |= {path: name, f"{path}/": name}
                if source.has_tenant_urls:
                    self._tenant_sources[path] = name
        for tail in ("", "/{tenant}", "/", "/{tenant}/"):  # so that a wrong URL is logged
            routes.append(Route("/hooks/{source}" + tail, _Hook(self)))
        super().__init__(routes, redirect_slashes=False, **options)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A look-up costs the same for any number of sources, and less than one route's pattern.
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        source, tenant = self._sources.get(path), ""
        if source is None:
            path, _, tenant = path.removesuffix("/").rpartition("/")
            source = tenant and self._tenant_sources.get(path)
        if source and scope["type"] == "http":
            await self.deliver(source, tenant, scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    async def deliver(
        self, source: str, tenant: str, scope: Scope, receive: Receive, send: Send
    ) -> None:
        headers, query = headers_of(scope["headers"]), scope["query_string"].decode("latin-1")
        reply = await self._ingress().take(source, tenant, scope["method"], headers, query, receive)
        if reply is OK:  # a new list, as the host's middleware may add to it
            await send(
                {
                    "type": "http.response.start",
                    "status": 200,
                    "headers": [(b"content-length", b"0")],
                }
            )
            await send(_NO_BODY)
        else:
            await Answer(reply)(scope, receive, send)

    async def _ready(self, _request: Request) -> Response:
        if await self._ingress().is_ready():
            return PlainTextResponse("ready\n")
        return PlainTextResponse("cannot store: the log has the cause\n", 503)


class Answer(Response):
    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.body, reply.status, dict(reply.headers))
        self._is_cut_short = CLOSE in reply.headers and reply.status != 408

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await super().__call__(
            scope, receive, lingering(receive, send) if self._is_cut_short else send
        )


class _Hook:
    """Not a function, to which Starlette would pass a Request, and only for GET."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = scope["path_params"]
        await self._routes.deliver(found["source"], found.get("tenant", ""), scope, receive, send)


def headers_of(raw: Sequence[tuple[bytes, bytes]]) -> dict[str, str]:
    """Repeats are joined as in RFC 9110; a mere copy is left out, so a signature stays readable."""
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in raw}
    if len(headers) == len(raw):
        return headers
    values: dict[str, list[str]] = {}
    for name, value in raw:
        values.setdefault(name.decode("latin-1"), []).append(value.decode("latin-1"))
    return {name: ", ".join(v[:1] if len(set(v)) == 1 else v) for name, v in values.items()}


async def _alive(_request: Request) -> Response:
    return PlainTextResponse("alive\n")
