"""The code in docs/embedding.md, as its reader would run it."""

import re
import sqlite3
from contextlib import closing

import pytest

from tests.harness import ROOT, SECRET, free_port, is_listening, request, wait_for
from tests.test_docs import blocks

PAGE = ROOT / "docs/embedding.md"
SETTINGS = """
import os
SECRET_KEY, ALLOWED_HOSTS, INSTALLED_APPS = "x", ["*"], ["shop"]
ROOT_URLCONF = os.environ.get("URLS", "mysite.urls")
MIDDLEWARE = ["django.middleware.csrf.CsrfViewMiddleware"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}}
"""
OLD_VIEW = """
import json, os, stripe
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from shop.billing import handle

@csrf_exempt
def view(request):
    secret = os.environ["STRIPE_WEBHOOK_SECRET"]
    stripe.WebhookSignature.verify_header(request.body.decode(), request.headers["stripe-signature"], secret)
    handle(json.loads(request.body))
    return HttpResponse()

urlpatterns = [path("stripe/webhook/", view)]
"""  # noqa: E501


@pytest.fixture
def reader(project):
    project.set_env(STRIPE_WEBHOOK_SECRET=SECRET, DJANGO_SETTINGS_MODULE="mysite.settings")
    project.configure(sources=blocks(PAGE, "toml")[0].partition("\n")[2])
    files = {re.match(r"# (\S+)", code)[1]: code for code in blocks(PAGE, "python")}
    recipe = blocks(ROOT / "docs/handlers.md", "python", "### Django")[0]
    project.handlers(recipe + files.pop("handlers.py"))
    for name, code in (files | {"mysite/settings.py": SETTINGS, "old.py": OLD_VIEW}).items():
        (project.directory / name).parent.mkdir(exist_ok=True)
        (project.directory / name).write_text(code)
    return project


def gunicorn(project, *arguments, env=None):
    options = ("--bind", f"127.0.0.1:{(port := free_port())}", "--no-control-socket")
    project.start(*options, *arguments, program="gunicorn", env=env)
    wait_for(lambda: is_listening(port))
    return port


def pay(project, port, id, path="/stripe/webhook/"):
    signed = project.signed("stripe", "invoice.paid", {"data": {"object": {"id": id}}}, id=id)
    assert request(port, "POST", path, signed.body, signed.headers).status == 200


def test_the_fastapi_and_flask_examples(reader):
    cache = f"redis://127.0.0.1:{free_port()}"
    reader.set_env(HOOKGATE_REDIS_URL=reader.env["REDIS_URL"], REDIS_URL=cache)
    fastapi = gunicorn(reader, "-k", "asgi", "fastapi_app:app")
    pay(reader, fastapi, "1", "/webhooks/hooks/stripe")
    pay(reader, fastapi, "2", "/stripe/webhook")
    pay(reader, gunicorn(reader, "flask_app:app"), "3", "/stripe/webhook")
    assert reader.counts("stripe") == {"queued": 3}


def test_replacing_a_view_runs_no_event_twice(reader):
    (reader.directory / "shop/__init__.py").touch()
    reader.run("-m", "django", "migrate", "--run-syncdb", program="python")
    reader.start("worker")
    application = "django.core.wsgi:get_wsgi_application()"
    old, new = gunicorn(reader, application, env={"URLS": "old"}), gunicorn(reader, application)
    for id, ports in {"a": (old, new), "b": (new, new), "c": (new, old), "d": (old,)}.items():
        for port in ports:
            pay(reader, port, id)
            if port == new:
                reader.wait_status("stripe", id, "done")
    assert reader.counts("stripe") == {"done": 3}
    with closing(sqlite3.connect(reader.directory / "db")) as database:
        paid = [invoice for (invoice,) in database.execute("SELECT invoice FROM shop_payment")]
    assert paid == ["a", "b", "c", "d"]
