"""The `hookgate` command. Each subcommand is imported only when it is used."""

import gc
import pkgutil
from importlib.metadata import entry_points
from typing import Any, cast

import click

from hookgate.errors import HookgateError
from hookgate.process.startup import resume_collecting
from hookgate.telemetry.logs import safe

COMMANDS = {
    "init": "hookgate.cli.init:init",
    "dev": "hookgate.cli.dev.command:dev",
    "serve": "hookgate.cli.serve:serve",
    "console": "hookgate.cli.console:console",
    "events": "hookgate.cli.events:events",
    "stats": "hookgate.cli.stats:stats",
    "handlers": "hookgate.cli.running:handlers",
    "releases": "hookgate.cli.running:releases",
    "rejections": "hookgate.cli.stats:rejections",
    "pause": "hookgate.cli.stats:pause",
    "resume": "hookgate.cli.stats:resume",
    "tenants": "hookgate.cli.tenants:tenants",
    "endpoints": "hookgate.cli.tenants:endpoints",
    "tokens": "hookgate.cli.tokens:tokens",
    "audit": "hookgate.cli.audit:audit",
    "send": "hookgate.cli.send:send",
    "senders": "hookgate.cli.senders:senders",
    "secret": "hookgate.cli.init:secret",
    "copy-redis": "hookgate.cli.copy_redis:copy_redis",
}
_PLUGINS = "hookgate.commands"  # the workers' commands, which the gateway must not import


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        gc.disable()  # until the subcommand is imported
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *sorted(entry_points(group=_PLUGINS).names)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return cast(click.Command, pkgutil.resolve_name(COMMANDS[cmd_name]))
        return next((point.load() for point in entry_points(group=_PLUGINS, name=cmd_name)), None)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HookgateError as error:
            raise click.ClickException(safe(str(error).strip(), "\n")) from None


@click.group(
    cls=_Commands,
    context_settings={
        "show_default": True,
        "help_option_names": ["-h", "--help"],
        "max_content_width": 110,
    },
)
@click.version_option(package_name="hookgate")
def main() -> None:
    """Verify webhooks, store them, answer at once, and run your handlers.

    Start with `hookgate init`, then `hookgate dev`. Commands read hookgate.toml in the working
    directory, or the file in HOOKGATE_CONFIG, and the .env beside it.
    """
    resume_collecting()
