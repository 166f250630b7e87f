"""`hookgate run`, and reading a deployed gateway from a laptop."""

import json
import textwrap

import pytest

from tests.harness import HANDLERS, SOURCES, free_port, wait_for
from tests.ingress.sockets import source

CODE = """
    import threading
    from concurrent.futures import ThreadPoolExecutor

    @router.on_startup
    async def start():
        router.loop = asyncio.get_running_loop()

    @router.on("github", "push")
    def work(event):
        total = 41 + 1
        ran(event, body=event.body.hex(), unique_id=event.unique_id, tenant=event.tenant,
            header=event.headers.get("x-kept"), main=threading.current_thread().name)
        with ThreadPoolExecutor(1) as pool:  # whose thread has none of the handler's context
            pool.submit(publish, "pushed", {}, id=event.id).result()
        if event.id == "stop":
            breakpoint()
        if event.id == "fail":
            raise KeyError("\\x1b[2Jmissing")

    @router.reply("github", "issues")
    async def answer(event):
        return {"same_loop": router.loop is asyncio.get_running_loop()}
"""
# Another loopback address stands for a production host.
DESTINATIONS = """
    [destinations.near]
    url = "{}"
    secret_env = "SECRET"
    events = {{ github = ["push"] }}

    [destinations.far]
    url = "http://127.0.0.2:{}"
    secret_env = "SECRET"
    events = {{ github = ["push"] }}
"""


class Laptop:
    """A second checkout of the project, with no access to the deployed Redis."""

    def __init__(self, project, more=""):
        self.project, self.port = project, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.start_console()
        folder = project.directory / "laptop"
        folder.mkdir()
        settings = 'handlers = "handlers:router"\n' + source("github", "github") + more
        (folder / "hookgate.toml").write_text(textwrap.dedent(settings))
        prelude = HANDLERS.replace("__file__).parent", "__file__).parent.parent")
        (folder / "handlers.py").write_text(prelude + textwrap.dedent(CODE))
        token = project.run("tokens", "create", "laptop", "--role", "viewer").stdout.strip()
        (folder / ".env").write_text(f"HOOKGATE_TOKEN={token}\n")
        self.env = {"HOOKGATE_CONFIG": str(folder / "hookgate.toml")}
        self.env["REDIS_URL"] = f"redis://127.0.0.1:{free_port()}"

    def start_console(self):
        password = {"HOOKGATE_CONSOLE_PASSWORD": "a-long-password"}
        self.console = self.project.listen(self.port, "console", env=password)

    def run(self, *arguments, **env):
        return self.project.run(*arguments, env=self.env | env, check=False)

    def follow(self, *filters):
        options = ("--port", free_port(), "--from", self.url, *filters)
        productions = {"HOOKGATE_REDIS_URL": self.env["REDIS_URL"]}  # which `dev` must ignore too
        dev = self.project.start("dev", *options, env=self.env | productions)
        wait_for(lambda: dev.poll() is not None or "Following" in dev.output)
        assert dev.poll() is None, dev.output
        return dev


@pytest.fixture
def laptop(project, service):
    yield Laptop(project, DESTINATIONS.format(service.url, free_port()))
    for process in project.processes:
        process.stop()  # `dev` must stop its own children


def test_run_debugs_on_the_main_thread_and_changes_nothing(project, redis_server, service):
    project.configure(DESTINATIONS.format(service.url, free_port()))
    project.handlers(CODE)
    project.put("github", "push", "ok", "stop", "fail")
    project.put("github", "issues", "ok")
    offset = redis_server.client.info("persistence")["aof_current_size"]

    done = project.run("run", "github", "ok", "--type", "push").stdout
    assert done == "Running handlers.work\n  done\n  would publish pushed ok\n"
    replied = project.run("run", "github", "ok", "--type", "issues").stdout
    assert 'would reply 200 {"same_loop":true}' in replied
    assert "(Pdb) 42" in project.run("run", "github", "stop", input="p total\nc\n").stdout
    failed = project.run("run", "github", "fail", "--pdb", input="p total\nq\n", check=False)
    assert failed.returncode == 1 and "(Pdb) 42" in failed.stdout
    assert "KeyError" in failed.stdout and "\x1b" not in failed.stdout

    assert {run["main"] for run in project.runs()} == {"MainThread"}
    assert project.runs(id="stop")[0]["unique_id"] == project.event("github", "stop").job
    assert redis_server.client.info("persistence")["aof_current_size"] == offset
    assert service.seen == []
    for arguments, cause in {
        ("github", "ok"): "give --type or --tenant, as it may be: issues, push",
        ("github", "none"): "has no event 'none'",
        ("gitlab", "ok"): "no source named 'gitlab'",
        ("github", "fail", "--handler", "x"): "these do: handlers.work",
    }.items():
        assert cause in project.run("run", *arguments, check=False).stderr


def test_run_reads_a_deployed_event_byte_for_byte(project, laptop):
    project.put("github", "push", "a/b?c", data=b"\xff\x00", headers={"x-kept": "é"}, tenant="acme")
    assert laptop.run("run", "github", "a/b?c", "--from", laptop.url).returncode == 0
    assert project.runs(body="ff00", header="é", tenant="acme")
    assert project.counts("github") == {"queued": 1} and project.counts("app") == {}
    for url, token, cause in [
        (laptop.url, "wrong-token", "answered 401"),
        (laptop.url, " ", "set HOOKGATE_TOKEN"),
        (f"{laptop.url}/elsewhere", None, "check that --from is the console's URL"),
        ("console.example.com", None, "--from takes the console's URL"),
        (f"http://127.0.0.1:{free_port()}", None, "cannot reach"),
    ]:
        failed = laptop.run("run", "github", "1", "--from", url, HOOKGATE_TOKEN=token)
        assert cause in failed.stderr and "wrong-token" not in failed.stderr


def test_dev_follows_and_resumes_after_any_break(project, laptop, service):
    project.configure(sources=SOURCES)
    project.put("github", "push", "earlier")
    dev = laptop.follow("--type", "push")
    project.put("shop", "push", "of another source")
    project.put("github", "issues", "of another type")
    project.put("github", "push", "1", data=b"\xff")
    project.wait_runs(1, id="1", body="ff")

    laptop.console.kill_all()
    project.put("github", "push", "2")
    wait_for(lambda: "Still trying" in dev.output)
    laptop.start_console()
    project.wait_runs(1, id="2")
    assert "Skipping shop" in dev.output

    assert dev.stop() == 0
    project.put("github", "push", *range(3, 150))
    dev = laptop.follow("--type", "push")
    project.wait_runs(149)
    assert sorted(int(run["id"]) for run in project.runs()) == list(range(1, 150))
    wait_for(lambda: len(service.seen) == 149)
    shown = laptop.run("events", "show", "github", "1", "--json", REDIS_URL=None).stdout
    assert {job["handler"] for job in json.loads(shown)["handlers"]} == {
        "handlers.work",
        "destination:near",
    }
    assert project.counts("github") == {"queued": 151}

    project.run("tokens", "revoke", "laptop")
    assert dev.wait(30) == 1 and "answered 401" in dev.output


def test_dev_refuses_what_it_cannot_follow_before_it_starts(laptop):
    assert "give --from" in laptop.run("dev", "--type", "push").stderr
    assert "nowhere" in laptop.run("dev", "--from", laptop.url, "--source", "nowhere").stderr
