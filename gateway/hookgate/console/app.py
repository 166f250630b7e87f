"""Putting the console together, and serving it."""

import os
from typing import Any

import uvicorn
from a2wsgi import WSGIMiddleware
from flask import Flask, Response, render_template, request
from markupsafe import Markup
from redis import RedisError
from werkzeug.exceptions import HTTPException

from hookgate.config.schema import Config
from hookgate.console import dashboard, events, metrics, overview, tenants
from hookgate.console.context import Console, console, event_url, here
from hookgate.console.guard import protect
from hookgate.errors import ConfigError, HookgateError, StoreError
from hookgate.operating import words
from hookgate.operating.finding import NotFound
from hookgate.operating.reading import error_line, last_error
from hookgate.process.startup import require_free
from hookgate.store.redis.connection import redis_errors
from hookgate.telemetry.logs import log, printable
from hookgate.telemetry.redaction import redact

PASSWORD = "HOOKGATE_CONSOLE_PASSWORD"


def create_app(config: Config) -> Flask:
    if not os.environ.get(PASSWORD, "").strip():
        raise ConfigError(
            f"the console needs a password: set {PASSWORD} in the environment or .env "
            "(`hookgate secret` makes a good one)"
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
    protect(app, os.environ[PASSWORD].strip())
    app.before_request(_require_readable)
    app.add_url_rule("/healthz", "alive", lambda: Response("alive\n", mimetype="text/plain"))
    app.add_url_rule("/metrics", view_func=metrics.metrics)
    app.register_blueprint(overview.pages)
    app.register_blueprint(events.pages)
    app.register_blueprint(tenants.pages)
    dashboard.mount(app)
    for kind in (HookgateError, HTTPException, RedisError):
        app.register_error_handler(kind, _explain)
    return app


def serve(config: Config, host: str, port: int) -> None:
    app = create_app(config)
    require_free(host, port)
    log.info("console", url=f"http://{f'[{host}]' if ':' in host else host}:{port}/")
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


def _require_readable() -> None:
    if request.blueprint in ("overview", "events", "tenants"):
        console().store.database.require_readable()
        if request.blueprint != "overview":  # the overview and the metrics report it instead
            console().store.binding.require_url()


def _as_text(value: Any) -> Any:
    """Jinja escapes markup. This hides secrets, and shows characters that would be invisible."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(redact(value).replace("\r\n", "\n"), "\n\t")
    return value


def _explain(error: Exception) -> tuple[str, int]:
    if isinstance(error, RedisError):  # from the dashboard's own calls
        try:
            with redis_errors(console().store.redis):
                raise error
        except HookgateError as ours:
            error = ours
    if isinstance(error, HTTPException):
        status, title, text = error.code or 500, error.name, error.description
    elif isinstance(error, StoreError | ConfigError):
        status, title, text = 503, "Redis cannot be used", str(error)
    elif isinstance(error, NotFound):
        status, title, text = 404, "Not Found", str(error)
    else:
        status, title, text = 400, "That did not work", str(error)
    return render_template("error.html", status=status, title=title, text=text), status
