"""The docs' examples run, and their links and commands exist."""

import re
import sqlite3
import tomllib
from contextlib import closing

import click
import pytest

from hookgate import Event, Router
from hookgate.cli import main
from hookgate.config.loading import load_config
from hookgate.config.schema import Config
from hookgate.config.sources import sender_of
from hookgate.handling.routing import Routes
from tests.harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language, under=""):
    text = page.read_text().partition(under)[2] if under else page.read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def code_of(page):
    """Its blocks and spans of code, and none of its sentences."""
    return "\n".join(re.findall(r"^```.*?^```|`[^`]+`", page.read_text(), re.S | re.M))


@every_page
def test_its_python_runs(page):
    names = {"router": Router(), "Event": Event, "Order": dict, "get_order": print}
    names["__name__"] = "example"
    for code in blocks(page, "python"):
        if re.match(r"# \S+\.py\b", code):  # a project's file, which the page's own test runs
            continue
        has_hooks = "@router.around" in code  # they need their frameworks, as below
        exec(code, names | {"router": Router()} if has_hooks else names)
    Routes(names["router"])
    for name, function in names.items():
        if name.startswith("test_"):
            function()


@every_page
def test_its_configuration_loads(page, tmp_path):
    for text in blocks(page, "toml"):
        sources = tomllib.loads(text).get("sources", {})
        for name in ("github", "stripe"):
            if "sender" not in sources.get(name, {}):
                text += f'\n[sources.{name}]\nsender = "{name}"'
        (tmp_path / "hookgate.toml").write_text(text)
        config = load_config(tmp_path / "hookgate.toml")
        for name, source in config.sources.items():
            assert ":" in source.sender or sender_of(config, name)


def test_the_documented_defaults_are_the_defaults(tmp_path):
    (tmp_path / "shown.toml").write_text(blocks(ROOT / "docs/configuration.md", "toml")[0])
    shown = load_config(tmp_path / "shown.toml")
    for table in ("retry", "ingress"):
        assert getattr(shown, table) == getattr(Config(), table)
    assert shown.retention_of() == Config().retention_of()


@every_page
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@every_page
def test_its_commands_have_the_options_that_it_gives_them(page):
    for line in re.findall(r"(?:`|^\$ |^)hookgate ([a-z][^`#|&\n]*)", code_of(page), re.M):
        command, words = main, line.split()
        while isinstance(command, click.Group) and words:
            command = command.get_command(None, words.pop(0))
        assert command, line
        known = {option for param in command.params for option in param.opts} | {"--help"}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", line)) <= known, line


def django_site(project):
    site = project.directory / "mysite"
    site.mkdir()
    (site / "settings.py").write_text(
        "INSTALLED_APPS = ['django.contrib.contenttypes', 'django.contrib.auth']\n"
        "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': 'db'}}"
    )
    (site / "__init__.py").touch()


def test_the_django_recipe(project):
    django_site(project)
    project.run("-m", "django", "migrate", "--settings", "mysite.settings", program="python")
    handler = """
@router.on("github")
def add(event):
    from django.contrib.auth.models import Group
    from django.db import connection
    fresh = connection.connection is None
    Group.objects.create(name=event.id)
    ran(event, fresh=fresh, groups=Group.objects.count())
"""
    project.handlers(blocks(ROOT / "docs/handlers.md", "python", "### Django")[0] + handler)
    project.put("github", "push", 1, 2)
    project.drain("--concurrency", 1)
    assert [(run["fresh"], run["groups"]) for run in project.runs()] == [(True, 1), (True, 2)]


def test_the_django_recipe_gives_async_handlers_fresh_connections_too(project):
    django_site(project)
    handler = """
@router.on("github")
async def add(event):
    from django.db import connection
    fresh = await sync_to_async(lambda: connection.connection is None)()
    await sync_to_async(lambda: connection.ensure_connection())()
    ran(event, fresh=fresh)
"""
    project.handlers(blocks(ROOT / "docs/handlers.md", "python", "### Django")[0] + handler)
    project.put("github", "push", 1, 2)
    project.drain("--concurrency", 1)
    assert [run["fresh"] for run in project.runs()] == [True, True]


def test_the_django_recipe_in_a_tests_transaction(project):
    django_site(project)
    with (project.directory / "mysite/settings.py").open("a") as settings:
        settings.write("\nDATABASES['default']['TEST'] = {'NAME': 'test'}")  # memory never closes
    project.handlers(blocks(ROOT / "docs/handlers.md", "python", "### Django")[0])
    (project.directory / "test_it.py").write_text("""
import pytest
from django.contrib.auth.models import Group
from handlers import router
from hookgate.testing import deliver

router.on("github")(lambda event: Group.objects.create(name=event.id))

@pytest.mark.django_db
@pytest.mark.parametrize("id", "ab")
def test_it(id):
    assert deliver(router, "github", "push", id=id).status == "done"
    assert [group.name for group in Group.objects.all()] == [id]
""")
    project.run("-m", "pytest", "--ds", "mysite.settings", program="python")


def test_the_sqlalchemy_recipe_keeps_async_handlers_apart(project):
    project.set_env(DATABASE_URL="sqlite:///db")
    handler = """
sessions, both = [], asyncio.Barrier(2)

@router.on("github", attempts=1)
async def add(event):
    sessions.append(Session())
    await both.wait()
    ran(event, apart=sessions[0] is not sessions[1])
"""
    project.handlers(blocks(ROOT / "docs/handlers.md", "python", "### SQLAlchemy")[0] + handler)
    project.put("github", "push", 1, 2)
    project.drain()
    assert [run["apart"] for run in project.runs()] == [True, True]


def test_the_sqlalchemy_recipe(project):
    project.set_env(DATABASE_URL="sqlite:///db")
    handler = """
from sqlalchemy import text

@router.on("github", attempts=1)
def add(event):
    Session.execute(text("INSERT INTO seen VALUES (:id)"), {"id": event.id})
    assert event.id != "bad"
"""
    project.handlers(blocks(ROOT / "docs/handlers.md", "python", "### SQLAlchemy")[0] + handler)
    project.put("github", "push", "a", "bad", "b")
    with closing(sqlite3.connect(project.directory / "db")) as database:
        database.execute("CREATE TABLE seen (id TEXT)")
        project.drain()
        assert sorted(database.execute("SELECT id FROM seen")) == [("a",), ("b",)]
