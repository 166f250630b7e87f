"""Running the ingress, a worker and the console, and restarting them when files change."""

import fcntl
import os
import secrets
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click
import watchfiles

from hookgate.cli.dev.children import free_port, start, stop, wait_until_listening
from hookgate.cli.dev.private_redis import private_redis
from hookgate.cli.send import post
from hookgate.cli.serve import default_port
from hookgate.config.loading import config_path, env_files, load_config
from hookgate.config.schema import LOCAL_FORWARDS, REDIS_URLS, Config
from hookgate.errors import HookgateError
from hookgate.process.startup import python_module, require_free

if TYPE_CHECKING:
    from hookgate.cli.dev.following import Follower

_PASSWORD = "HOOKGATE_CONSOLE_PASSWORD"


def develop(
    port: int | None,
    redis_url: str | None,
    sample: tuple[str, str] | None,
    make_follower: Callable[[Config], Follower] | None,
) -> None:
    # Taken before .env is read, so that each restart reads it afresh.
    env = {"HOOKGATE_LOG_FORMAT": "text", **os.environ, "HOOKGATE_CONFIG": str(config_path())}
    config = load_config()
    port = port or default_port()
    if follower := make_follower and make_follower(config):
        env[LOCAL_FORWARDS] = "1"  # the deployed gateway forwards these events itself
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        _claim_directory(config, stack)
        require_free("127.0.0.1", port)
        redis = None
        if not redis_url:
            redis_url, redis = stack.enter_context(private_redis(config.dev_directory))
            env["HOOKGATE_DURABILITY"] = "disk"
            # The marker leads every command that uses this Redis to the archive beside it.
            config.dev_archive_file.write_text(redis_url)
        # This one stays, so that other commands never fall back to some other Redis.
        config.dev_url_file.write_text(redis_url)
        config.dev_ingress_file.write_text(f"http://127.0.0.1:{port}")
        stack.callback(config.dev_ingress_file.unlink)
        password = f"the password in {_PASSWORD}"  # not printed: it may be production's too
        if not os.environ.get(_PASSWORD, "").strip():
            password = env[_PASSWORD] = secrets.token_urlsafe(12)
        urls = dict.fromkeys(REDIS_URLS, redis_url)
        session = _Session(env | urls, port)
        stack.callback(session.stop)
        session.restart(*session.commands)
        if not wait_until_listening(session.processes["serve"], port):
            raise HookgateError("the ingress did not start; the cause is above")
        for name, source in config.sources.items():
            tenant = "/TENANT" if source.has_tenant_urls else ""
            click.echo(f"Ingress  http://127.0.0.1:{port}/hooks/{name}{tenant}")
        click.echo(f"Console  http://127.0.0.1:{session.console_port}  admin / {password}")
        if sample:
            click.echo(f"Sent a sample. {post(config, *sample)}")
        if follower:
            os.environ.update(urls, HOOKGATE_DURABILITY=env.get("HOOKGATE_DURABILITY", ""))
            follower.start(config)
        session.watch(config.directory, redis, follower.ended if follower else None)
        if follower and follower.failure:
            raise follower.failure


class _Session:
    def __init__(self, env: dict[str, str], port: int) -> None:
        self.console_port = free_port(port + 1)
        self.commands = {
            "serve": ["--port", str(port)],
            "worker": [],
            "console": ["--port", str(self.console_port)],
        }
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._env = env

    def restart(self, *names: str) -> None:
        stop(*(self.processes[name] for name in names if name in self.processes))
        for name in names:
            command = python_module("hookgate", name, *self.commands[name])
            self.processes[name] = start(command, self._env)

    def stop(self) -> None:
        try:
            stop(*self.processes.values())
        except KeyboardInterrupt:  # a second signal makes a worker hand its jobs back at once
            stop(*self.processes.values())

    def watch(
        self, directory: Path, redis: subprocess.Popen[bytes] | None, until: threading.Event | None
    ) -> None:
        settings = {config_path().resolve(), *(path.resolve() for path in env_files(directory))}
        is_code = watchfiles.PythonFilter()
        for changes in watchfiles.watch(
            directory,
            watch_filter=lambda how, path: is_code(how, path) or Path(path).resolve() in settings,
            stop_event=until,
            rust_timeout=500,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if redis and redis.poll() is not None:
                raise HookgateError("Redis has stopped: see .hookgate/redis.log")
            changed = {Path(path).resolve() for _, path in changes}
            if changed:
                click.echo(f"Reloading: {', '.join(sorted(path.name for path in changed)[:5])}")
                ended = [name for name, process in self.processes.items() if process.poll()]
                self.restart(*(self.commands if changed & settings else {"worker", *ended}))


def _claim_directory(config: Config, stack: ExitStack) -> None:
    """Two servers on one append-only file would ruin it."""
    config.dev_directory.mkdir(mode=0o700, exist_ok=True)
    (config.dev_directory / ".gitignore").write_text("*\n")
    lock = stack.enter_context((config.dev_directory / "lock").open("w"))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise HookgateError("hookgate dev is already running in this project") from None
