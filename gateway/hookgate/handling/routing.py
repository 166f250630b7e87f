"""Which handlers an event goes to."""

import inspect
import math
from collections.abc import Callable
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

from hookgate.config.schema import APP, RetryPolicy
from hookgate.errors import ConfigError
from hookgate.event import Event
from hookgate.handling.patterns import matcher
from hookgate.handling.payloads import body_reader, current_reader, signature_of, takes_body

Around = Callable[[Event], Any]

_SECONDS = ("timeout", "debounce", "max_wait")


class Options(TypedDict, total=False):
    name: str
    """What its outcomes are stored under. By default its module and function."""
    attempts: int
    timeout: float
    key: Callable[[Event], object]
    """One run at a time for each value, across all workers."""
    concurrency: int
    """At most this many runs at once, across all workers."""
    rate: tuple[int, float]
    """At most this many starts in any span of this many seconds, across all workers."""
    tenant_concurrency: int
    tenant_rate: tuple[int, float]
    """The same two limits, for each tenant."""


@dataclass(frozen=True, kw_only=True)
class Handler:
    name: str
    source: str
    patterns: tuple[str, ...]
    function: Callable[..., Any]
    is_async: bool
    attempts: int | None = None
    timeout: float = 300
    key: Callable[[Event], object] | None = None
    concurrency: int | None = None
    rate: tuple[int, float] | None = None
    tenant_concurrency: int | None = None
    tenant_rate: tuple[int, float] | None = None
    latest: bool = False
    fetch: Callable[[Event], Any] | None = None
    debounce: float | None = None
    max_wait: float | None = None
    retry: RetryPolicy | None = None
    """In place of the configuration's."""
    replies: bool = False
    is_destination: bool = False
    """A destination: it takes none of a worker's slots, and no hook wraps it."""

    @cached_property
    def matches(self) -> Callable[[str], bool]:
        return matcher(self.patterns)

    @cached_property
    def can_chain(self) -> bool:
        """Whether its only limit is a key, or a concurrency, that one job can pass to the next."""
        has_places = bool(self.concurrency or self.tenant_concurrency)
        is_otherwise_held = self.latest or self.rate or self.tenant_rate or self.is_destination
        return has_places != bool(self.key) and not is_otherwise_held

    @cached_property
    def validate(self) -> Callable[[Any], Any] | None:
        """Gives its second argument, from the event or from the built-in fetch's result."""
        if self.latest:
            return None if self.fetch else current_reader(self.function, self.name)
        is_typed = not self.is_destination and takes_body(self.function)
        return body_reader(self.function, self.name) if is_typed else None


class Router:
    """Holds handlers. Each decorator returns its function unchanged."""

    def __init__(self) -> None:
        self._handlers: list[Handler] = []
        self._startups: list[Callable[[], Any]] = []
        self._arounds: list[Around] = []
        self._included: list[Router] = []

    def on[F: Callable[..., Any]](
        self, source: str, *patterns: str, **options: Unpack[Options]
    ) -> Callable[[F], F]:
        """Handle a source's events whose type fits a pattern; with no pattern, all of them."""
        return self._adder(source, patterns, options)

    def reply[F: Callable[..., Any]](
        self, source: str, *patterns: str, **options: Unpack[Options]
    ) -> Callable[[F], F]:
        """As `on`, but it runs ahead of any backlog, and what it returns is the sender's reply."""
        if source == APP:
            raise ConfigError("reply() cannot take published events: nobody waits for their reply")
        return self._adder(source, patterns, options, replies=True)

    def latest[F: Callable[..., Any]](
        self,
        source: str,
        *patterns: str,
        fetch: Callable[[Event], Any] | None = None,
        debounce: float | None = None,
        max_wait: float | None = None,
        **options: Unpack[Options],
    ) -> Callable[[F], F]:
        """Handle an entity's current state, fetched under its lock. A burst makes few runs."""
        if (fetch is None) != (options.get("key") is None):
            raise ConfigError("latest() takes both key= and fetch=, or neither")
        if max_wait is not None and debounce is None:
            raise ConfigError("max_wait= needs debounce=")
        if debounce is not None and max_wait is None and _is_positive(debounce):
            max_wait = 10 * debounce
        timing = {"debounce": debounce, "max_wait": max_wait}
        return self._adder(source, patterns, options, latest=True, fetch=fetch, **timing)

    def on_startup[F: Callable[..., Any]](self, function: F) -> F:
        """Run once in each worker process, before any handler."""
        _require_arguments(function)
        self._startups.append(function)
        return function

    def around[F: Callable[..., Any]](self, function: F) -> F:
        """Wrap each attempt, in the handler's thread: `def f(event)` with one `yield`."""
        if inspect.isgeneratorfunction(function):
            self._arounds.append(contextmanager(function))
        elif inspect.isasyncgenfunction(function):
            self._arounds.append(asynccontextmanager(function))
        elif inspect.isgeneratorfunction(inner := inspect.unwrap(function)) or (
            inspect.isasyncgenfunction(inner)
        ):
            self._arounds.append(function)  # already a context manager
        else:
            raise ConfigError(f"around: {_name(function)} must yield where the handler is to run")
        _require_arguments(function, "event")
        return function

    def include(self, *routers: Router) -> None:
        """Add other routers' handlers and hooks to this one's."""
        self._included += routers

    def _adder[F: Callable[..., Any]](
        self, source: str, patterns: tuple[str, ...], options: Options, **more: Any
    ) -> Callable[[F], F]:
        if not all(isinstance(text, str) and text for text in (source, *patterns)):
            raise ConfigError('give a source, then patterns: @router.on("github", "push")')
        for unknown in options.keys() - Options.__annotations__:
            raise ConfigError(
                f"no option {unknown}=; there are {', '.join(Options.__annotations__)}"
            )
        settings: dict[str, Any] = {k: v for k, v in (options | more).items() if v is not None}
        _check_ranges(settings)
        settings |= {name: float(settings[name]) for name in _SECONDS if name in settings}

        def add(function: F) -> F:
            second = ["current"] if "latest" in more else ["body"] if takes_body(function) else []
            _require_arguments(function, "event", *second)
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise ConfigError(f"{_name(function)} yields, so calling it would run nothing")
            is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
            handler = Handler(
                source=source,
                patterns=patterns or ("*",),
                function=function,
                is_async=is_async,
                **{"name": _name(function), **settings},
            )
            self._handlers.append(handler)
            return function

        return add


class Routes:
    """A router and all that it includes, checked and flattened."""

    def __init__(self, router: Router, extra: tuple[Handler, ...] = ()) -> None:
        routers = [router]
        for found in routers:
            routers += [other for other in dict.fromkeys(found._included) if other not in routers]
        self.handlers = [*(handler for r in routers for handler in r._handlers), *extra]
        self.startups = [function for r in routers for function in r._startups]
        self.arounds = [function for r in routers for function in r._arounds]
        self._matched: dict[tuple[str, str], list[Handler]] = {}
        self._by_source: dict[str, list[Handler]] = {}
        functions: dict[str, object] = {}
        repliers: dict[tuple[str, str], str] = {}
        for handler in self.handlers:
            self._by_source.setdefault(handler.source, []).append(handler)
            _ = handler.validate  # now that every class is defined, and before any event
            for pattern in handler.patterns if handler.replies else ():
                if repliers.setdefault((handler.source, pattern), handler.name) != handler.name:
                    first = repliers[handler.source, pattern]
                    raise ConfigError(f"{first} and {handler.name} both reply to {pattern!r}")
            if functions.setdefault(handler.name, handler.function) != handler.function:
                raise ConfigError(f"two handlers are named {handler.name!r}: give one a name=")

    def match(self, source: str, type: str) -> list[Handler]:
        matched = self._matched.get((source, type))
        if matched is None:
            if len(self._matched) > 10_000:  # senders choose the types
                self._matched.clear()
            by_name: dict[str, Handler] = {}
            for handler in self._by_source.get(source, ()):
                if handler.matches(type):
                    by_name.setdefault(handler.name, handler)
            matched = self._matched[source, type] = list(by_name.values())
            # A sender gets one reply, so any further such handler runs as a plain one.
            for later in [n for n, handler in enumerate(matched) if handler.replies][1:]:
                matched[later] = replace(matched[later], replies=False)
        return matched


def _name(function: Callable[..., Any]) -> str:
    named = getattr(function, "func", function)  # a partial
    return f"{named.__module__}.{getattr(named, '__qualname__', type(named).__qualname__)}"


def _is_positive(value: object, kind: Any = int | float) -> bool:
    return isinstance(value, kind) and 0 < value < math.inf


def _check_ranges(settings: dict[str, Any]) -> None:
    for option, value in settings.items():
        if option in ("attempts", "concurrency", "tenant_concurrency") and not _is_positive(
            value, int
        ):
            raise ConfigError(f"{option}= must be a whole number, 1 or more")
        if option in _SECONDS and not _is_positive(value):
            raise ConfigError(f"{option}= must be seconds, more than 0")
        if option in ("key", "fetch") and not callable(value):
            raise ConfigError(f"{option}= must be a function that takes the event")
        if option in ("key", "fetch"):
            _require_arguments(value, "event")
        if option == "key" and inspect.iscoroutinefunction(value):
            raise ConfigError("key= must not be async: it reads the event and does no I/O")
        if option == "name" and not (isinstance(value, str) and value and value.isprintable()):
            raise ConfigError("name= must be printable text")
        if option == "name" and value.startswith("destination:"):
            raise ConfigError("name= must not start with 'destination:', as forwards' names do")
        if option.endswith("rate") and not _is_rate(value):
            raise ConfigError(f"{option}= must be (starts, seconds), such as (100, 60)")


def _is_rate(value: object) -> bool:
    match value:
        case (starts, seconds):
            return _is_positive(starts, int) and _is_positive(seconds)
    return False


def _require_arguments(function: Callable[..., Any], *names: str) -> None:
    """Refuses a function that would fail on every call."""
    try:
        signature_of(function, follow_wrapped=False).bind(*names)
        parameters = list(signature_of(function).parameters.values())
    except TypeError:
        raise ConfigError(f"{_name(function)} must take ({', '.join(names)})") from None
    except ValueError:  # some built-in functions do not say
        return
    for parameter in parameters[len(names) :]:
        if _awaits_injection(parameter.default, decorated=hasattr(function, "__wrapped__")):
            raise ConfigError(
                f"{_name(function)}: nothing here fills in {parameter.name}="
                f"{type(parameter.default).__name__}(...); get the value inside the function, "
                "or set it up in an `around` hook"
            )


def _awaits_injection(default: object, decorated: bool) -> bool:
    if type(default).__module__ != "fastapi.params":
        return type(default).__name__ == "Depends" and not decorated
    # dependency-injector's decorator does fill in FastAPI's Depends(Provide[...]).
    provider = type(getattr(default, "dependency", None))
    return not (decorated and provider.__module__.startswith("dependency_injector"))
