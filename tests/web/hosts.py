"""Applications that a team already has, with hookgate's views added, and servers to run them."""

from tests.harness import is_listening, wait_for

# Each has a page, /state, that reports what hookgate must leave alone.
COMMON = """
import gc, logging, os, signal, sys, structlog
from hookgate.web import django_view, flask_view, ingress_app, starlette_view

logging.basicConfig(level="INFO", format="HOST %(name)s %(levelname)s %(message)s")
SOURCES = "github", "slack", "twilio", "hasty", "unset"

def state():
    return repr([
        logging.root.handlers, structlog.is_configured(), gc.get_threshold(), gc.get_freeze_count(),
        signal.getsignal(signal.SIGTERM) is None, sys.stdout, os.fstat(1).st_ino,
        "handlers" in sys.modules, "opentelemetry.sdk" in sys.modules,
    ])
"""
MOUNTED = """
from fastapi import FastAPI
app = FastAPI()
app.get("/state")(state)

@app.middleware("http")
async def stamp(request, call_next):
    response = await call_next(request)
    response.headers.append("x-host", "yes")
    return response

app.mount("/webhooks", ingress_app())
"""
FASTAPI = """
from fastapi import Depends, FastAPI, Request

async def peek(request: Request):
    if "x-read-first" in request.headers:
        await request.body()

app = FastAPI(dependencies=[Depends(peek)])
app.get("/state")(state)
for name in SOURCES:
    app.add_api_route(f"/in/{name}", starlette_view(name), methods=["POST"])
app.post("/in/shops/{tenant}")(starlette_view("shops"))
"""
STARLETTE = """
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
app = Starlette()
app.add_route("/state", lambda request: PlainTextResponse(state()))
for name in SOURCES:
    app.add_route(f"/in/{name}", starlette_view(name), methods=["POST"])
app.add_route("/in/shops/{tenant}", starlette_view("shops"), methods=["POST"])
"""
DJANGO = """
from django.conf import settings
settings.configure(
    ROOT_URLCONF=__name__, SECRET_KEY="x", ALLOWED_HOSTS=["*"],
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth"],
    SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
    DATABASES={"default": {
        "ENGINE": "django.db.backends.sqlite3", "NAME": "/no/such/db", "ATOMIC_REQUESTS": True,
    }},
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
        "host.peek",
    ],
)

def peek(get_response):
    def middleware(request):
        if request.path == "/state":
            return HttpResponse(async_unsafe(state)())
        if "x-read-first" in request.headers:
            request.body
        return get_response(request)
    return middleware

from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from django.utils.asyncio import async_unsafe
urlpatterns = [path(f"in/{name}", django_view(name)) for name in SOURCES]
urlpatterns.append(path("in/shops/<tenant>", django_view("shops")))
app, asgi = get_wsgi_application(), get_asgi_application()
"""
FLASK = """
from flask import Flask, request
app = Flask(__name__)
app.config["MAX_CONTENT_LENGTH"] = 1000
app.get("/state")(state)
for name in SOURCES:
    app.add_url_rule(f"/in/{name}", view_func=flask_view(name), methods=["POST"])
app.add_url_rule("/in/shops/<tenant>", view_func=flask_view("shops"))

@app.before_request
def peek():
    if "x-read-first" in request.headers:
        request.get_data()
"""

UVICORN = "uvicorn --port {port} --no-access-log host:"
GUNICORN = "gunicorn -b 127.0.0.1:{port} --no-control-socket --preload -w 2"
HOSTS = {
    "serve": ("", "hookgate serve --port {port}", "/in"),
    "fastapi-mounted-uvicorn": (MOUNTED, UVICORN + "app --lifespan off", "/webhooks/hooks"),
    "fastapi-gunicorn": (FASTAPI, GUNICORN + " -k asgi host:app", "/in"),
    "starlette-uvicorn": (STARLETTE, UVICORN + "app --loop asyncio --http h11", "/in"),
    "django-gunicorn": (DJANGO, GUNICORN + " --threads 8 host:app", "/in"),
    "django-gevent": (DJANGO, GUNICORN.replace(" --preload", "") + " -k gevent host:app", "/in"),
    "django-uvicorn": (DJANGO, UVICORN + "asgi --lifespan off", "/in"),
    "flask-gunicorn": (FLASK, GUNICORN + " host:app", "/in"),
    "flask-uvicorn": (FLASK, UVICORN + "app --interface wsgi", "/in"),
}
"""By name: the application, its command, and the path under which its sources are."""


def start_host(project, code, command, env=None):
    (project.directory / "host.py").write_text(COMMON + code)
    program, *arguments = command.format(port=project.port).split()
    process = project.start(*arguments, program=program, env=env)
    wait_for(lambda: process.poll() is not None or is_listening(project.port))
    assert process.poll() is None, process.output
    return process
