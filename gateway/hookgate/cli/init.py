"""`hookgate init` and `hookgate secret`."""

import secrets
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import click

from hookgate.cli import scaffolds
from hookgate.cli.env_files import env_file_for, variables_in
from hookgate.config.loading import config_path, env_files, load_config, read_text
from hookgate.config.schema import ENCRYPTION_KEY, Config, Names
from hookgate.config.secrets import listed
from hookgate.config.sources import sender_of
from hookgate.errors import HookgateError
from hookgate.senders import SENDERS, SenderOptions, sender_for
from hookgate.senders.recipes import require_known

_STARTER = files("hookgate.cli") / "starter"


@click.command()
@click.argument("senders", metavar="[SENDER]...", nargs=-1)
def init(senders: tuple[str, ...]) -> None:
    """Write hookgate.toml, example handlers, a Procfile and a .env with fresh secrets.

    It starts with GitHub and Stripe, or with each SENDER, such as paypal. In a project that has
    its hookgate.toml, each SENDER is added as a source. `hookgate senders` lists them.

    Nothing that exists is overwritten. If .env is your application's, the secrets go in
    .env.hookgate. Run it again after adding a source, to get its secret.
    """
    for name in senders:
        require_known(name)
    try:
        _write_project(config_path(), list(dict.fromkeys(senders)))
    except OSError as error:
        raise HookgateError(f"cannot write {error.filename}: {error.strerror}") from None
    click.echo("Next: hookgate dev")


@click.command()
@click.argument("sender", default="standard")
def secret(sender: str) -> None:
    """Print a fresh secret for a destination, or for a source of this SENDER."""
    described = SENDERS.get(sender) or sender_for(SenderOptions(sender=sender))
    to_verify, to_sign = described.make_secret()
    click.echo(to_sign if to_sign == to_verify else f"public: {to_verify}\nprivate: {to_sign}")


def _write_project(path: Path, senders: list[str]) -> None:
    root, text = path.parent, (_STARTER / "hookgate.toml").read_text()
    if not path.exists():
        package = "handlers"
        if (root / package).exists() or (root / f"{package}.py").exists():
            package = "webhook_handlers"  # the project's own `handlers` is something else
        if senders:
            text = text.partition("\n[sources.")[0]
            code = scaffolds.HANDLERS + "".join(map(scaffolds.handler_for, senders))
            _create(root, f"{package}/__init__.py", code)
        for name in () if senders else ("__init__.py", "deploys.py", "payments.py"):
            code = (_STARTER / f"{name}.txt").read_text()
            _create(root, f"{package}/{name}", code.replace("from handlers ", f"from {package} "))
        _create(root, path.name, text.replace('"handlers:', f'"{package}:'))
    config = load_config(path)
    new = [name for name in senders if name not in config.sources]
    tables = {f"sources.{n}": scaffolds.table_for(n, bool(config.public_url))[:-1] for n in new}
    _append(path, tables)
    procfile = (_STARTER / "Procfile").read_text()
    if not _create(root, "Procfile", procfile) and "hookgate" not in read_text(root / "Procfile"):
        _report(f"Procfile is unchanged. hookgate's processes are:\n{procfile.rstrip()}")
    fresh = _fresh_secrets(load_config(path))
    env_file = env_file_for(root, fresh)
    # Before any secret is written.
    ignored = _read(root / ".gitignore").split()
    unwanted = (env_file.name, ".hookgate/", "__pycache__/", "ledger.sqlite3")
    _append(root / ".gitignore", {name: name for name in unwanted if name not in ignored})
    present = {name for file in env_files(root) for name in variables_in(file)}
    env_file.touch(mode=0o600)
    _append(env_file, {n: f"{n}={value}" for n, value in fresh.items() if n not in present})


def _fresh_secrets(config: Config) -> dict[str, str]:
    """The signing half of a key pair, so that `hookgate send` works until the real one is set."""
    makers = [(source.secret_env, sender_of(config, n)) for n, source in config.sources.items()]
    makers += [(to.secret_env, SENDERS[to.signature]) for to in config.destinations.values()]
    fresh = {name: sender.make_secret()[1] for names, sender in makers for name in listed(names)}
    if any(source.has_tenant_urls for source in config.sources.values()):
        fresh[ENCRYPTION_KEY] = SENDERS["standard"].make_secret()[0]
    tokens: Names = [s.verify_token_env for s in config.sources.values() if s.verify_token_env]
    return fresh | {n: secrets.token_urlsafe(24) for n in (*tokens, "HOOKGATE_CONSOLE_PASSWORD")}


def _create(root: Path, name: str, text: str) -> bool:
    if (root / name).exists():
        return False
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)
    _report(f"Wrote {name}")
    return True


def _read(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def _append(path: Path, lines: dict[str, str]) -> None:
    """The keys say what was added, and hold no secret."""
    if lines:
        before = _read(path)
        with path.open("a") as file:
            file.write("\n" if before and not before.endswith("\n") else "")
            file.writelines(f"{line}\n" for line in lines.values())
        _report(f"Added to {path.name}: {', '.join(lines)}")


def _report(text: str) -> None:
    with suppress(BrokenPipeError):  # `hookgate init | head` must not leave half a project
        click.echo(text)
