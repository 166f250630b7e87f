"""The `hookgate` command. Each subcommand is imported only when it is used."""

import pkgutil
from typing import Any

import click

from hookgate.errors import HookgateError
from hookgate.logs import safe

COMMANDS = {
    "init": "hookgate.cli.init:init",
    "dev": "hookgate.cli.dev:dev",
    "serve": "hookgate.cli.serve:serve",
    "worker": "hookgate_workers.cli:worker",
    "console": "hookgate.cli.console:console",
    "events": "hookgate.cli.events:events",
    "stats": "hookgate.cli.stats:stats",
    "rejections": "hookgate.cli.stats:rejections",
    "pause": "hookgate.cli.stats:pause",
    "resume": "hookgate.cli.stats:resume",
    "send": "hookgate.cli.send:send",
    "check": "hookgate_workers.check:check",
    "secret": "hookgate.cli.init:secret",
    "catch-up": "hookgate_workers.catch_up.cli:catch_up_command",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(COMMANDS[cmd_name]) if cmd_name in COMMANDS else None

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
