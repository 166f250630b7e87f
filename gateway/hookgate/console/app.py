"""Putting the console together, and serving it."""

import os
import threading
import time
from contextlib import suppress
from typing import Any

import uvicorn
from a2wsgi import WSGIMiddleware
from flask import Flask, Response, g, request
from markupsafe import Markup
from redis import RedisError
from werkzeug.exceptions import HTTPException
from werkzeug.local import LocalProxy

from hookgate.config.schema import Config
from hookgate.console import (
    actions,
    api,
    audit,
    dashboard,
    events,
    metrics,
    overview,
    signin,
    tenants,
)
from hookgate.console.context import Console, console, event_url, here
from hookgate.console.errors import explain
from hookgate.console.guard import open_to, protect
from hookgate.errors import ConfigError, HookgateError
from hookgate.operating import words
from hookgate.operating.reading import error_line, last_error
from hookgate.process.startup import require_free, tune_memory
from hookgate.store.figures.recent import STEPS
from hookgate.telemetry.logs import log, printable
from hookgate.telemetry.redaction import redact

PASSWORD = "HOOKGATE_CONSOLE_PASSWORD"

_WITH_NO_ARCHIVE = ("api.get_health", "api.pause_source", "api.resume_source", "actions.switch")


def create_app(config: Config) -> Flask:
    password = os.environ.get(PASSWORD, "").strip()
    if not (password or config.console.oidc):
        raise ConfigError(
            f"the console needs a password: set {PASSWORD} in the environment or .env "
            "(`hookgate secret` makes a good one), or configure [console.oidc]"
        )
    app = Flask(__name__)
    app.extensions["hookgate"] = Console(config)
    app.config["MAX_CONTENT_LENGTH"] = 2**20
    # Each of these would redirect to a full URL, which is wrong behind a proxy.
    app.url_map.strict_slashes = app.url_map.merge_slashes = app.url_map.redirect_defaults = False
    app.jinja_options = {"finalize": _as_text, "trim_blocks": True, "lstrip_blocks": True}
    helpers = (here, event_url, last_error, error_line)
    app.jinja_env.globals |= {"words": words} | {helper.__name__: helper for helper in helpers}
    app.jinja_env.filters["number"] = "{:,}".format
    app.jinja_env.globals |= {
        "actor": LocalProxy(lambda: g.get("actor")),
        "can_change": LocalProxy(lambda: bool(g.get("actor") and g.actor.can_change)),
        "has_password": bool(password),
    }
    protect(app, password)
    app.before_request(_require_readable)
    app.add_url_rule("/healthz", view_func=alive)
    app.add_url_rule("/metrics", view_func=metrics.metrics)
    for module in (overview, events, tenants, actions, audit):
        app.register_blueprint(module.pages)
    app.register_blueprint(api.blueprint)
    dashboard.mount(app)
    if config.console.oidc:
        signin.mount(app, config, config.console.oidc)
    for kind in (HookgateError, HTTPException, RedisError):
        app.register_error_handler(kind, explain)
    return app


def serve(config: Config, host: str, port: int) -> None:
    app = create_app(config)
    require_free(host, port)
    tune_memory()
    log.info("console", url=f"http://{f'[{host}]' if ':' in host else host}:{port}/")
    threading.Thread(target=app.extensions["hookgate"].tasks.watch, daemon=True).start()
    threading.Thread(target=_read_ahead, args=[app.extensions["hookgate"]], daemon=True).start()
    uvicorn.run(
        WSGIMiddleware(app),  # type: ignore[arg-type]
        host=host,
        port=port,
        workers=1,  # whatever WEB_CONCURRENCY says
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )


@open_to("anyone")
def alive() -> Response:
    return Response("alive\n", mimetype="text/plain")


def _read_ahead(console: Console) -> None:
    """With thousands of sources, adding up an hour or a day is too slow to leave to a page."""
    while True:
        with suppress(HookgateError):  # the pages say why the store cannot be used
            for period in STEPS:
                console.store.stats.recent(period)
                console.store.stats.handlers.recent(period)
        time.sleep(60)


def _require_readable() -> None:
    if request.blueprint not in (None, "rq_dashboard", "signin"):
        console().store.database.require_readable()
        is_health = request.blueprint == "overview" or request.endpoint in _WITH_NO_ARCHIVE
        if not is_health:  # which reports it instead
            console().store.binding.require_url()


def _as_text(value: Any) -> Any:
    """Jinja escapes markup. This hides secrets, and shows characters that would be invisible."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(redact(value).replace("\r\n", "\n"), "\n\t")
    return value
