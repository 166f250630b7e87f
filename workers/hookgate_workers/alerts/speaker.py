"""Messages to a Slack-compatible URL, for an installation with no Prometheus.

One process is the speaker, and another takes over if it falls silent. What is unsent and
what was sent lately are kept in Redis, so neither a failed post nor a restart loses an alert.
"""

import secrets
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

import msgspec
lazy import httpx

from hookgate.config.schema import Config
from hookgate.config.secrets import read_secrets
from hookgate.errors import ConfigError, HookgateError
from hookgate.operating.health import examine
from hookgate.operating.problems import Problem, problems_of
from hookgate.operating.words import counted
from hookgate.store.figures.stats import Cause
from hookgate.store.store import Store
from hookgate.telemetry.logs import log, safe

CHECK_EVERY = 5  # seconds

_NOTE = "alerts"
_TERM = 30  # seconds of silence after which another process becomes the speaker
_OUTAGE = 30  # seconds without Redis before that is news: longer than a restart or a failover
_TIMEOUT = 5  # for each step of a post; all of them together must fit in a term
_RETRY = 15  # seconds between failed posts
_LONGEST = 3000  # characters in one post, as Slack advises
_CAUSES = 3
_GAP = 12  # seconds for which a deploy may cause a problem of these kinds
_PASSING = ("workers", "ingress", "unserved", "outdated", "archive")
_COUNTERS = {"dead": "dead", "rejections": "rejected", "dropped": "dropped"}  # by a problem's kind


class _Topic(msgspec.Struct):
    unsent: str = ""
    sent_at: float = 0
    told: int = 0
    """For a topic that counts something, the count that was last sent."""
    telling: int = 0
    """The count that `unsent` reports."""

    def news(self, count: int) -> int:
        return count - self.told if count >= self.told else count  # Redis may have lost its data


class _State(msgspec.Struct):
    speaker: str = ""
    spoke_at: float = 0
    topics: dict[str, _Topic] = {}


class Alerts:
    def __init__(self, config: Config, store: Store) -> None:
        self._config = config
        self._store = store
        self._url = alert_url(config)
        self._name = secrets.token_hex(8)
        self._state = _State()
        self._failing_since: float | None = None
        self._next_post = 0.0
        self._first_seen: dict[str, float] = {}

    def check(self) -> None:
        if not self._url:
            return
        try:
            with self._store.notes.lock(_NOTE, _TERM) as lock:
                if lock:
                    self._take_turn()
            self._failing_since = None
        except HookgateError as error:
            self._report_outage(error)

    def _take_turn(self) -> None:
        stored = msgspec.convert(self._store.notes.get(_NOTE) or {}, _State)
        if stored.speaker != self._name or self._state.speaker != self._name:
            self._state = stored  # the speaker's own copy may be ahead, after an outage
        if self._state.speaker != self._name and time.time() < stored.spoke_at + _TERM:
            return
        self._state.speaker, self._state.spoke_at = self._name, time.time()
        if self._store.database.state() in ("current", "empty"):
            self._consider_all()
        self._save()
        if self._send():
            self._save()

    def _consider_all(self) -> None:
        health, totals = examine(self._config, self._store), self._store.stats.totals()
        now, causes = time.time(), cache(self._causes_by_source)
        ages = {source.name: source.backlog_age for source in health.sources}
        seen = {}
        for problem in problems_of(self._config, self._store, health):
            name, source = _topic_name(problem), problem.source
            seen[name] = self._first_seen.get(name, now)
            if problem.kind in _PASSING and now < seen[name] + _GAP:
                continue
            if problem.kind == "backlog" and ages[source] <= self._config.alerts.backlog_age:
                continue
            count = totals[source][_COUNTERS.get(problem.kind, "")]
            if topic := self._due(problem, count):
                if problem.kind == "dead":
                    topic.unsent = _of_dead_letters(source, topic.news(count), causes()[source])
                else:
                    topic.unsent = _line(problem)
                topic.telling = count
        self._first_seen = seen

    def _due(self, problem: Problem, count: int) -> _Topic | None:
        """Its topic, unless that is keeping quiet or has counted nothing new."""
        topic = self._state.topics.setdefault(_topic_name(problem), _Topic())
        is_quiet = time.time() < topic.sent_at + self._config.alerts.quiet
        return None if is_quiet or (problem.kind in _COUNTERS and not topic.news(count)) else topic

    def _causes_by_source(self) -> dict[str, list[Cause]]:
        found = defaultdict(list)
        for cause in self._store.stats.causes():
            found[cause.source].append(cause)
        return found

    def _report_outage(self, error: HookgateError) -> None:
        """With no Redis to agree through, the last speaker goes on alone."""
        self._failing_since = self._failing_since or time.time()
        if self._state.speaker == self._name and time.time() >= self._failing_since + _OUTAGE:
            problem = Problem("storage", "", "New events cannot be stored.", str(error))
            if topic := self._due(problem, 0):
                topic.unsent = _line(problem)
            self._send()

    def _save(self) -> None:
        self._store.notes.set(_NOTE, msgspec.to_builtins(self._state))

    def _send(self) -> bool:
        text = "*hookgate*"
        included: list[_Topic] = []
        for topic in self._state.topics.values():
            if topic.unsent and not (included and len(text) + len(topic.unsent) > _LONGEST):
                text += f"\n{topic.unsent}"
                included.append(topic)
        if not included or time.monotonic() < self._next_post:
            return False
        if failure := _post(self._url, text):
            log.warning("an alert was not delivered; it will be sent again", error=failure)
            self._next_post = time.monotonic() + _RETRY
            return False
        for topic in included:
            topic.unsent, topic.sent_at, topic.told = "", time.time(), topic.telling
        return True


def alert_url(config: Config) -> str:
    """Empty if alerts are off."""
    if not (variable := config.alerts.url_env):
        return ""
    url = read_secrets(config, "alerts", variable, None)[0]
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ConfigError(f"alerts: {variable} must hold a URL that starts with https:// or http://")


def _post(url: str, text: str) -> str:
    """Why it failed, if it did; never with the URL, which is a secret."""
    message = {"text": text, "unfurl_links": False, "unfurl_media": False}
    try:
        with httpx.stream("POST", url, json=message, timeout=_TIMEOUT) as reply:
            return "" if reply.is_success else f"the reply was {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return type(error).__name__


def _topic_name(problem: Problem) -> str:
    return f"{problem.kind}:{problem.source}"


def _line(problem: Problem) -> str:
    return f"{_escaped(problem.text)} {_quoted(problem.detail)}".rstrip()


def _of_dead_letters(source: str, new: int, causes: list[Cause]) -> str:
    new = min(new, sum(cause.count for cause in causes))  # some may be dealt with already
    lines = [f"• {c.count:,} of {_quoted(f'{c.handler} {c.example}')}" for c in causes[:_CAUSES]]
    return "\n".join([f"{source}: {counted(new, 'new dead letter')}. Waiting for review:", *lines])


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _quoted(text: str) -> str:
    """As code, where a sender's text can mention nobody and format nothing."""
    text = safe(text).strip()[:300].replace("`", "'")
    return text and f"`{_escaped(text)}`"
