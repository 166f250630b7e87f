"""`init`, `dev`, `send`, `check` and the Procfile, as a new user meets them."""

import base64
import re
import shutil
import signal
import site
import subprocess
import sys
import tomllib

import psutil
import pytest
from dotenv import dotenv_values

from hookgate.cli.scaffolds import handler_for, table_for
from hookgate.senders import SENDERS
from tests.harness import BIN, ROOT, free_port, is_listening, request, wait_for

UNSET = dict.fromkeys(("REDIS_URL", "SECRET", "HOOKGATE_CONFIG"))
STARTER = ["hookgate.toml", "Procfile"]
STARTER += [f"handlers/{name}.py" for name in ("__init__", "deploys", "payments")]


@pytest.fixture
def empty(project):
    for name in ("hookgate.toml", "handlers.py"):
        (project.directory / name).unlink()
    return project


def signs_in(dev, password):
    port = int(wait_for(lambda: re.findall(r"Console .*:(\d+)  admin / ", dev.output))[0])
    login = {"authorization": "Basic " + base64.b64encode(f"admin:{password}".encode()).decode()}
    wait_for(lambda: is_listening(port))
    return request(port, "GET", "/", headers=login).status == 200


def test_dev_runs_everything_on_its_own_redis_and_reloads(empty, redis_server):
    empty.run("init")
    assert (empty.directory / ".env").stat().st_mode & 0o077 == 0
    dev = empty.start("dev", "--port", empty.port, "--send", "github", "push")
    wait_for(lambda: "would deploy acme/shop" in dev.output)
    assert redis_server.client.keys() == []
    assert "already running" in empty.run("dev", check=False).stderr
    password = dotenv_values(empty.directory / ".env")["HOOKGATE_CONSOLE_PASSWORD"]
    assert signs_in(dev, password)
    assert password not in dev.output

    payments = empty.directory / "handlers/payments.py"
    code = payments.read_text()
    payments.write_text(code + "\nsyntax error")
    wait_for(lambda: "SyntaxError" in dev.output)
    assert "200 OK" in empty.run("send", "stripe", "invoice.paid", "--id", "e1", env=UNSET).stdout
    payments.write_text(code.replace("booked", "recorded"))
    wait_for(lambda: "recorded in_example" in dev.output)
    listing = ("events", "list", "--status", "done", "--json")
    wait_for(lambda: '"e1"' in empty.run(*listing, env=UNSET).stdout)

    children = psutil.Process(dev.pid).children(recursive=True)
    dev.send_signal(signal.SIGINT)
    assert dev.wait() == 0
    assert [child for child in children if child.is_running()] == []
    assert "Traceback" not in dev.output
    dev = empty.listen(empty.port, "dev", env={"HOOKGATE_CONSOLE_PASSWORD": ""})
    assert signs_in(dev, wait_for(lambda: re.findall(r"admin / (\S+)\n", dev.output))[0])
    assert '"e1"' in empty.run(*listing, env=UNSET).stdout
    dev.terminate()
    dev.wait()


def test_dev_with_no_redis_server_prints_the_command_that_installs_one(empty):
    empty.run("init")
    failed = empty.run("dev", "--port", empty.port, env={"PATH": str(BIN)}, check=False)
    assert "Install it: conda install -c conda-forge redis-server" in failed.stderr


def one_sender_of_each_shape():
    """Senders whose tables have the same keys, and whose secrets are made alike, start alike."""
    shapes = {}
    for name, sender in SENDERS.items():
        table = tomllib.loads(table_for(name, has_public_url=False))["sources"][name]
        compile(handler_for(name), name, "exec")
        is_fetched = bool(sender.scheme.key_source)
        shapes[*table, is_fetched, sender.scheme.algorithm.expects, sender.methods[0]] = name
    return sorted({"paypal", *shapes.values()})


def test_init_starts_from_any_sender_and_each_can_be_tried(empty):
    names = one_sender_of_each_shape()
    empty.run("init", "paypal")
    assert "github" not in (empty.directory / "hookgate.toml").read_text()
    assert "Added to hookgate.toml: sources." in empty.run("init", *names).stdout
    checked = empty.run("check").stdout
    assert "handlers.on_paypal" in checked and "paypal; this source's secret is a key" in checked
    empty.serve()
    # One process for all of them, which reads the new .env as the command does.
    (empty.directory / "all.py").write_text(
        "from hookgate.cli.send import load_config, post\n"
        "config = load_config()\n"
        f"for name in config.sources: print(post(config, name, 'a', url='http://127.0.0.1:{empty.port}'))"
    )
    assert len(empty.run("all.py", program="python").stdout.splitlines()) == len(names)
    assert empty.run("send", "paypal", "a", env={"PORT": str(empty.port)}).stdout.startswith("200")
    path = empty.directory / "hookgate.toml"
    path.write_text(path.read_text().replace('secret_env = "PAYPAL_TEST_KEY"', ""))
    assert (
        "only the sender has its private key"
        in empty.run("send", "paypal", "a", check=False).stderr
    )


def test_senders_lists_and_describes(project):
    assert re.search(r"^paypal +package +PayPal$", project.run("senders", "pay").stdout, re.M)
    described = project.run("senders", "App Store").stdout
    assert all(fact in described for fact in ("bundle ID", "157 h", "the vendor's package"))
    assert 'header = "Stripe-Signature"' in project.run("senders", "stripe", "--toml").stdout


def test_init_finishes_though_nobody_reads_its_output(empty):
    closed = "import os; r, w = os.pipe(); os.close(r); os.dup2(w, 1)\n"
    closed += "os.execlp('hookgate', 'hookgate', 'init')"
    assert empty.run("-c", closed, program="python", check=False).stderr == ""
    assert dotenv_values(empty.directory / ".env")["STRIPE_WEBHOOK_SECRET"]


def test_a_locale_that_cannot_hold_a_secret_is_named(project):
    (project.directory / ".env").write_text("OTHER=caf\u00e9")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = project.run("stats", env=ascii_only, check=False)
    assert done.stderr.endswith(".env needs a UTF-8 locale; set PYTHONUTF8=1\n")


def test_init_overwrites_nothing_in_an_existing_project(empty):
    files = {
        "Procfile": "web: gunicorn\n",
        ".env": "GITHUB_WEBHOOK_SECRET=mine",
        "handlers.py": "x",
    }
    for name, text in files.items():
        (empty.directory / name).write_text(text)
    assert "worker: hookgate worker" in empty.run("init").stdout
    env = (empty.directory / ".env").read_text()
    assert env.startswith("GITHUB_WEBHOOK_SECRET=mine\nSTRIPE_WEBHOOK_SECRET=")
    for name in ("Procfile", "handlers.py"):
        assert (empty.directory / name).read_text() == files[name]
    assert ".env" in (empty.directory / ".gitignore").read_text().split()
    assert "webhook_handlers.deploys.deploy" in empty.run("check").stdout
    empty.run("init")
    assert (empty.directory / ".env").read_text() == env


@pytest.mark.parametrize("env", [None, "STRIPE_WEBHOOK_SECRET=mine\n"])
def test_init_leaves_an_app_with_strict_settings_working(empty, env):
    (empty.directory / "shop").mkdir()
    (empty.directory / "shop/settings.py").write_text(
        "from pydantic_settings import BaseSettings\n"
        "class Settings(BaseSettings, env_file='.env'):\n"
        "    stripe_webhook_secret: str = ''\n"
        "Settings()"
    )
    if env:
        (empty.directory / ".env").write_text(env)
    for _ in range(2):
        empty.run("init")
    empty.run("shop/settings.py", program="python")
    empty.run("check")
    apart = empty.directory / ".env.hookgate"
    assert "HOOKGATE_CONSOLE_PASSWORD" in dotenv_values(apart)
    assert ("STRIPE_WEBHOOK_SECRET" in dotenv_values(apart)) == (env is None)
    assert apart.stat().st_mode & 0o077 == 0
    assert apart.name in (empty.directory / ".gitignore").read_text().split()


def assert_is_the_repositorys_example(read):
    for name in STARTER:
        assert read(name) == (ROOT / name).read_text(), name


def test_the_starter_is_the_repositorys_own_example():
    starter = ROOT / "gateway/hookgate/cli/starter"
    files = {path.name.removesuffix(".txt"): path for path in starter.iterdir()}
    assert len(files) == len(STARTER)
    assert_is_the_repositorys_example(lambda name: files[name.split("/")[-1]].read_text())


def test_the_procfile_runs_under_honcho(empty):
    empty.run("init")
    procfile = empty.directory / "Procfile"
    console = f"hookgate console --port {free_port()}"
    procfile.write_text(procfile.read_text().replace("hookgate console", console))
    honcho = empty.start("start", "--port", empty.port, program="honcho")
    try:
        wait_for(lambda: is_listening(empty.port))
        empty.run("send", "stripe", "invoice.paid", "--id", "1", env={"PORT": str(empty.port)})
        empty.wait_status("stripe", 1, "done")
    finally:
        honcho.terminate()  # it gives each process a group of its own
        honcho.wait()


def test_the_wheel_works_in_a_project_with_its_own_gateway_and_workers(empty, tmp_path):
    def run(*command):
        subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)

    copy, environment = tmp_path / "copy", tmp_path / "venv"
    unwanted = shutil.ignore_patterns(".*", "tests", "__pycache__")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=unwanted)
    run("-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", copy)
    shutil.rmtree(copy)
    [wheel] = (path for path in (tmp_path / "dist").iterdir() if "none-any" in path.name)
    run("-m", "venv", "--without-pip", environment)
    run("-m", "pip", "--python", environment / "bin/python", "install", "--no-deps", wheel)
    [packages] = environment.glob("lib/*/site-packages")
    installed = {path.name for path in packages.iterdir() if "dist-info" not in path.name}
    assert installed == {"hookgate", "hookgate_workers"}
    assert (packages / "hookgate/py.typed").exists()
    # The dependencies, without the editable install that sits among them.
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])

    for name in ("gateway", "workers"):
        (empty.directory / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    program = environment / "bin/hookgate"
    empty.run("init", program=program)
    assert_is_the_repositorys_example(lambda name: (empty.directory / name).read_text())
    dev = empty.start("dev", "--port", empty.port, "--send", "github", "push", program=program)
    wait_for(lambda: "would deploy" in dev.output or dev.poll() is not None)
    dev.terminate()
    assert dev.wait() == 0, dev.output


def test_check_reports_every_cause(project):
    project.handlers("router.on('githb')(lambda event: None)")
    broken = {"SECRET": "", "REDIS_URL": f"redis://:hush-hush@127.0.0.1:{free_port()}"}
    failed = project.run("check", env=broken, check=False)
    assert failed.returncode == 1
    for cause in (
        "sources.shop: the variable SECRET is blank",
        "'githb'",
        "Redis is not available",
    ):
        assert cause in failed.stdout
    assert "hush" not in failed.stdout


def test_check_says_what_a_pattern_that_cannot_match_was_meant_to_be(project):
    store = '[sources.store]\nsender = "shopify"\nsecret_env = "SECRET"\n'
    project.configure(store + 'events = ["ORDERS_CREATE"]')
    project.handlers("""
        router.on("store", "orders", "carts.update", name="a")(lambda event: None)
        router.on("github", "issues/opened", "push, ping", name="b")(lambda event: None)
    """)
    failed = project.run("check", check=False)
    assert failed.returncode == 1
    assert re.findall(r"did you mean (.*)\?", failed.stdout) == [
        *("'orders/create'", "'orders/*'", "'carts/update'", "'issues.opened'", "'push', 'ping'")
    ]
    project.configure(store)
    project.handlers("""
        router.on("store", "orders/*", "*", "orders*", "Product", "unknown", name="a")(print)
        router.on("github", "issues", "pull_request.*ed", name="b")(print)
        router.on("shop", "Any/thing:else", name="c")(print)
    """)
    project.run("check")


@pytest.mark.full_install  # FastAPI needs OpenTelemetry
def test_check_refuses_a_parameter_that_only_fastapi_would_fill(project):
    project.handlers("""
        from fastapi import Depends

        @router.on("github")
        def book(event, retries=3, db=Depends(dict)): ...
    """)
    failed = project.run("check", check=False)
    assert (failed.returncode, "db=Depends(...)" in failed.stdout) == (1, True)


def test_send_takes_data_from_an_argument_a_file_or_standard_input(project):
    project.serve()
    (project.directory / "event.json").write_bytes(b'\xef\xbb\xbf{"n": 2}\r\n')
    url = ("--url", f"http://127.0.0.1:{project.port}")
    ways = [("--data", '{"n": 1}'), ("--data", "@event.json"), ("--data", "-", "--raw")]
    for id, data in enumerate(ways):
        project.run("send", "shop", "order", "--id", id, *data, *url, input="not json")
    bodies = [project.store.history.payload(project.event("shop", id).job).body for id in range(3)]
    assert bodies == [b'{"n":1}', b'{"n":2}', b"not json"]
    project.run("send", "shop", "a", "-H", "X-Team: caf\u00e9", "--header", "X-Webhook-Id:9", *url)
    assert (
        project.store.history.payload(project.event("shop", 9).job).headers["x-team"] == "caf\u00e9"
    )
    assert "401" in project.run("send", "shop", "a", *url, env={"SECRET": "x"}, check=False).stderr


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (("serve",), {"SECRET": None}, "sources.github: the variable SECRET is not set"),
        (("serve",), {"PORT": "eighty"}, "PORT must be"),
        (("worker",), {"HOOKGATE_CONFIG": "none.toml"}, "run `hookgate init`"),
        (("worker", "--source", "nope"), {}, "no source named 'nope'"),
        (("send", "nope", "push"), {}, "the configuration has: github, shop"),
        (("send", "github", "push", "--data", "event.json"), {}, "write @FILE"),
        (("send", "github", "push", "--data", "@none"), {}, "cannot read none"),
        (("send", "github", "push", "--data", "[" * 700 + "]" * 700), {}, "nested too deeply"),
        (("send", "github", "push", "--url", "nowhere"), {}, "check --url"),
        (("send", "github", "push", "--header", "X-Team"), {}, "--header must be like"),
        (("init", "paypall"), {}, "did you mean 'paypal'"),
        (("senders", "githb"), {}, "did you mean 'github'"),
        (("secret", "githb"), {}, "did you mean 'github'"),
    ],
)
def test_a_users_mistake_gets_its_cause_and_no_traceback(project, arguments, env, cause):
    failed = project.run(*arguments, env=env, check=False)
    assert (failed.returncode, cause in failed.stderr) == (1, True), failed.stderr
    assert "Traceback" not in failed.stderr


def test_a_taken_port_is_named(project, redis_server):
    failed = project.run("serve", "--port", redis_server.port, check=False)
    assert f"cannot listen on 127.0.0.1:{redis_server.port}" in failed.stderr


def test_an_empty_configuration_is_not_served(project):
    (project.directory / "hookgate.toml").write_text("")
    assert "no [sources.NAME]" in project.run("serve", check=False).stderr
