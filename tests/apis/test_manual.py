"""The tutorial, and the manual's own provider, on real processes."""

import re
import subprocess

from dotenv import dotenv_values

from hookgate.testing import sign
from tests.harness import ROOT, request, wait_for
from tests.mocks.github import APP_ID, REPO
from tests.mocks.server import MockApi, Reply

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
PROVIDER = (ROOT / "docs/apis.md").read_text().partition("## Adding a provider")[2]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def test_the_tutorial(project, github, app_pem, tmp_path):
    folder = project.directory

    def shell(start):
        [line] = re.findall(rf"^\$ ({re.escape(start)}.*)", TUTORIAL, re.M)
        line = line.replace("/path/to/key.pem", str(tmp_path / "key.pem"))
        context = project._context({"PORT": str(project.port)})
        done = subprocess.run(line, shell=True, capture_output=True, text=True, **context)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    settings, catch_up = blocks(TUTORIAL, "toml")
    settings = settings.replace("123456", f'{APP_ID}\nbase_url = "{github.url}"')
    (folder / "handlers.py").unlink()
    (folder / "hookgate.toml").write_text(settings)
    shell("hookgate init")
    for code in blocks(TUTORIAL, "python"):
        if name := re.match(r"# (\S+\.py)\n", code):
            (folder / name[1]).write_text(code)
    assert "3 passed" in shell("pytest")
    assert "GITHUB_APP_KEY is not set" in project.run("check", check=False).stdout
    (tmp_path / "key.pem").write_text(app_pem)
    shell("echo")

    (folder / "hookgate.toml").write_text(f"{settings}\n{catch_up}every = 0.1\n")
    project.run("check")
    project.start("worker")
    project.serve()
    shell("hookgate send")
    project.wait_status("github", "first", "done")
    assert "done" in shell("hookgate events show")
    [comment] = github.comments[f"{REPO}/issues/2/comments"]
    assert comment["body"].startswith("Thanks")

    # A whole delivery for the same pull request, which GitHub failed to make at first.
    secret = dotenv_values(folder / ".env")["GITHUB_WEBHOOK_SECRET"]
    signed = sign("github", secret, "pull_request.opened", id="missed")
    github.redeliver = lambda guid: (
        request(project.port, "POST", "/hooks/github", signed.body, signed.headers).status
    )
    wait_for(lambda: project.store.notes.get("catch-up:github"))
    github.record("missed", 502, "pull_request.opened")
    project.wait_status("github", "missed", "done")
    assert github.comments == {f"{REPO}/issues/2/comments": [comment]}
    assert "/app/installations/1/access_tokens" in github.paths


def test_a_provider_of_ones_own_and_one_of_settings_alone(project):
    events = [{"id": f"evt_{n}", "type": "order.paid", "order": n} for n in (1, 2)]
    orders = {"1": Reply(200, {"state": "paid"}), "2": Reply(410)}
    pages = {None: {"events": events[:1], "next": "p2"}, "p2": {"events": events[1:], "next": None}}
    slack, acme = blocks(PROVIDER, "toml")
    with MockApi() as api:
        api.route("GET", "/orders/{id}", lambda call, id: orders[id])
        api.route("GET", "/events", lambda call: Reply(200, pages[call.query.get("after")]))
        api.route("POST", "/api/chat.postMessage", lambda call: Reply(200, {"ok": True}))
        [code] = blocks(PROVIDER, "python")
        (project.directory / "acme.py").write_text(
            code.replace("https://api.acme.example", api.url)
        )
        project.set_env(ACME_WEBHOOK_SECRET="a-secret", ACME_API_KEY="acme-key")
        project.set_env(SLACK_SIGNING_SECRET="a-secret", SLACK_BOT_TOKEN="xoxb-mock")
        project.configure(sources=slack.replace("https://slack.com", api.url) + acme)
        project.handlers("""
            @router.latest("acme")
            def mirror(event, current):
                ran(event, current=current, fetched=event.fetched)

            @router.on("slack")
            def answer(event):
                event.api.post("/chat.postMessage", json={}).raise_for_status()
        """)
        project.run("check")
        api.scripted = [Reply(200, {})]
        failed = project.run("catch-up", "acme", "--since", "1h", check=False)
        assert "Acme.deliveries failed" in failed.stderr
        assert "KeyError: 'events'" in failed.stderr
        assert "2 recovered" in project.run("catch-up", "acme", "--since", "1h").stdout
        project.put("slack", "message", 1)
        project.drain()
    runs = sorted((run["id"], run["current"], run["fetched"]) for run in project.runs())
    assert runs == [("evt_1", {"state": "paid"}, True), ("evt_2", None, True)]
    credentials = {(c.headers.get("x-api-key"), c.headers.get("authorization")) for c in api.calls}
    assert credentials == {("acme-key", None), (None, "Bearer xoxb-mock")}
    assert project.counts("slack") == {"done": 1}
