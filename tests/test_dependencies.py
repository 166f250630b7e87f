"""Each dependency is declared and used, and one that an optional part needs loads only for that."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.harness import ROOT

# A program that has one of these has imported it itself.
THE_USERS = {"django", "greenlet", "pydantic"}
OPTIONAL = {
    *("aiohttp", "yarl"),  # forwards
    *("httpx", "jwt"),  # senders' APIs and public keys
    *("sqlalchemy", "psycopg", "sqlite3"),  # the archive
    *("flask", "jinja2", "rq_dashboard", "prometheus_client", "authlib", "requests"),  # the console
    "hookgate.telemetry.spans",  # not OpenTelemetry, which redis-py imports if it is there
    *("hookgate.config.encryption", "hookgate.store.migrations.format1"),
    *THE_USERS - {"greenlet"},  # structlog imports that if it is there
}
LISTING_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def loaded(output):
    return set(re.findall(r"\| +([\w.]+)$", output, re.MULTILINE))


def requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "test"]
    return sum(extras, project["dependencies"])


def test_what_is_imported_is_declared_and_what_is_declared_is_imported():
    declared = {Requirement(line).name for line in requirements()}
    files = [*ROOT.glob("gateway/**/*.py"), *ROOT.glob("workers/**/*.py")]
    statement = re.compile(
        r"^ *(?:lazy )?(?:import (\w+)[\w. ]*$|from (\w+)[\w.]* import )", re.MULTILINE
    )
    modules = {"".join(names) for file in files for names in statement.findall(file.read_text())}
    modules -= {*sys.stdlib_module_names, *THE_USERS, "hookgate", "hookgate_workers"}
    installed = packages_distributions()
    owners = {module: set(map(canonicalize_name, installed[module])) for module in modules}
    undeclared = {module for module, names in owners.items() if not names & declared}
    assert undeclared == {"hiredis"}  # an extra of redis
    assert declared.difference(*owners.values()) == {"psycopg", "six"}  # for other libraries


def test_each_dependency_has_a_lower_bound():
    assert [line for line in requirements() if ">=" not in line] == []


def test_the_public_modules_load_only_what_they_need(project):
    def after(module):
        done = project.run("-c", f"import {module}", program="python", env=LISTING_IMPORTS)
        assert module in loaded(done.stderr)
        return loaded(done.stderr)

    assert after("hookgate") & {*OPTIONAL, "redis", "starlette", "cryptography"} == set()
    assert after("hookgate.web") & {*OPTIONAL, "rq", "uvicorn", "hookgate_workers"} == set()


@pytest.mark.full_install
def test_the_ingress_and_a_worker_load_no_part_that_is_off(project):
    project.handlers("@router.on('github')\ndef handle(event): ran(event)")
    server = project.serve(env=LISTING_IMPORTS)
    assert project.post("github", "push").status == 200
    done = project.run("worker", "--burst", env=LISTING_IMPORTS)
    ingress, worker = loaded(server.output), loaded(done.stdout + done.stderr)
    assert "uvicorn" in ingress and "rq" in worker and project.runs()
    assert ingress & {*OPTIONAL, "rq", "hookgate_workers"} == set()
    assert worker & {*OPTIONAL, "starlette", "uvicorn"} == set()


def test_other_tests_run_hookgate_as_after_a_plain_install(project):
    project.handlers("""
        from importlib.util import find_spec
        router.on("github")(lambda e: ran(e, found=[find_spec("rich"), find_spec("opentelemetry")]))
    """)
    project.put("github", "push", 1)
    project.drain()
    assert project.runs(found=[None, None])
