"""Finding and reading `hookgate.toml`, and the `.env` beside it."""

import io
import os
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from dotenv import load_dotenv

from hookgate.config.durations import in_seconds
from hookgate.config.schema import Config, Destination, Source
from hookgate.errors import ConfigError


def config_path() -> Path:
    return Path(os.environ.get("HOOKGATE_CONFIG") or "hookgate.toml").absolute()


def env_files(directory: Path) -> tuple[Path, Path]:
    """The usual one, which wins, and one for projects whose `.env` is their application's."""
    return directory / ".env", directory / ".env.hookgate"


def load_config(path: Path | None = None) -> Config:
    """Read the configuration, and the `.env` beside it into variables that are not yet set."""
    config = read_config(path or config_path())
    for env_file in filter(Path.is_file, env_files(config.directory)):
        text = io.StringIO(read_text(env_file))
        try:
            load_dotenv(stream=text, interpolate=False)  # a secret may hold a `$`
        except UnicodeEncodeError:
            raise ConfigError(f"{env_file} needs a UTF-8 locale; set PYTHONUTF8=1") from None
    return config


def read_config(path: Path) -> Config:
    try:
        tables = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path.name} is not valid TOML: {error}") from None
    # One table at a time, since msgspec's errors do not name a dictionary's key.
    for group, shape in (("sources", Source), ("destinations", Destination)):
        if isinstance(tables.get(group), dict):
            for name, table in tables[group].items():
                _convert(table, shape, path, f"{group}.{name}")
    config = _convert(tables, Config, path, "")
    config.__dict__["directory"] = path.parent
    return config


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        hint = "; run `hookgate init`, or set HOOKGATE_CONFIG" if path == config_path() else ""
        raise ConfigError(f"cannot read {path}: {error.strerror}{hint}") from None


def _convert[T](table: Any, shape: type[T], path: Path, name: str) -> T:
    try:
        return msgspec.convert(in_seconds(table, shape), shape)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        problem = problem.replace("Object contains unknown field", "unknown key")
        problem = problem.replace("Object missing required field", "missing key")
        if re.match("Expected `float.*got `str`", problem):
            problem = 'expected seconds, or a time like "90s", "15m", "12h" or "400d"'
        place = (name + inner.rstrip("`")).strip(".")
        raise ConfigError(": ".join(filter(None, (path.name, place, problem)))) from None
