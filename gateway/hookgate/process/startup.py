"""Starting our own processes."""

import atexit
import gc
import io
import resource
import socket
import sys
from contextlib import suppress

from hookgate.errors import ConfigError


def python_module(module: str, *arguments: str) -> list[str]:
    # -P: a file in the working directory must not stand in for a library of the same name.
    return [sys.executable, "-P", "-m", module, *arguments]


def resume_collecting() -> None:
    """For a program that called `gc.disable()` to import faster, before it loads user code."""
    if not gc.isenabled():
        gc.freeze()
        atexit.register(gc.unfreeze)  # or what our objects come to hold would never be closed
        gc.enable()


def flush_files() -> None:
    """At its exit, Python closes no file that a daemon thread can still reach."""
    for file in gc.get_objects():
        if issubclass(type(file), io.IOBase):  # isinstance would wake lazy proxies
            with suppress(Exception):
                file.flush()


def require_free(host: str, port: int) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.socket(family) as probe:  # it must not listen, or a client could get in
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        cause = error.strerror or str(error)
        raise ConfigError(f"cannot listen on {host}:{port}: {cause}; try another --port") from None


def allow_open_files(wanted: int) -> int:
    """Raises this process's limit, which is often 1,024. Returns how many of these it now has."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
        return most
    return soft


def tune_memory() -> None:
    """Once started up."""
    # By default every 2,000 new objects, as from one large body, start a search for cycles.
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)
    # Once glibc has freed so large a block, it reuses the memory of smaller ones. Until then it
    # asks the kernel again for each, which is a quarter of the cost of a 1 MB body.
    bytes(16 * 2**20)
