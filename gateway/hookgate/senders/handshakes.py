"""Handshakes and replies, as a source's or a row's tables describe them."""

import hmac
import re
from contextlib import suppress

from hookgate.errors import ConfigError, Refused
from hookgate.senders.bodies import Reader
from hookgate.senders.keys import Key, Parts, to_base64
from hookgate.senders.messages import Reply, Request, json_reply, text_reply
from hookgate.senders.options import HandshakeOptions, ReplyOptions
from hookgate.senders.places import HEADER_NAME
from hookgate.senders.templates import Template, View, checked_place, reader_for

_LARGEST = 65_536  # bytes of a body that may be a handshake's
_LONGEST_CHALLENGE = 2048
_LONGEST_WORD = 256
_WORD = re.compile(rb"[A-Za-z0-9_+/=-]{1,%d}" % _LONGEST_WORD)
_FITS_HEADER = re.compile(r"[!-~]([ -~]{0,2046}[!-~])?")
_SIGNED = ("challenge_hmac", "challenge_hmac_base64")


class Answer:
    """A reply, which may repeat parts of its request."""

    def __init__(self, options: ReplyOptions, key: str = "reply", *own: str) -> None:
        if options.text is not None and options.json is not None:
            raise ConfigError(f"{key} takes text or json, not both")
        if options.status == 204 and (options.text or options.json is not None):
            raise ConfigError(f"{key} has the status 204, which has no body")
        for name in options.headers:
            if not re.fullmatch(HEADER_NAME, name):
                raise ConfigError(f"{key} has a header whose name is malformed")
        self._options = options
        texts = [options.text or "", *(options.json or {}).values(), *options.headers.values()]
        self._templates = {text: Template(text).check(key, *own) for text in texts}
        self.names = [name for template in self._templates.values() for name in template.names]
        self._reader = reader_for(self.names)

    def to(self, request: Request) -> Reply:
        return self.filled(View(request, self._reader))

    def filled(self, view: View) -> Reply:
        options, reply = self._options, Reply()
        if options.json is not None:
            reply = json_reply({name: self._value(t, view) for name, t in options.json.items()})
        elif options.text is not None:
            reply = text_reply(self._text(options.text, view))
        values = {name.lower(): self._text(text, view) for name, text in options.headers.items()}
        fitting = {name: value for name, value in values.items() if _FITS_HEADER.fullmatch(value)}
        return Reply(options.status, reply.body, tuple((dict(reply.headers) | fitting).items()))

    def _text(self, text: str, view: View) -> str:
        try:
            return self._templates[text].fill(view)
        except Refused:  # an authentic delivery is never refused for its content
            return ""

    def _value(self, text: str, view: View) -> object:
        """A number of the body stays a number."""
        found = re.fullmatch(r"\{body:([^{}]+)\}", text)
        with suppress(Refused):
            if found and type(number := view.value(found[1])) is int:
                return number
        return self._text(text, view)


class Handshake:
    """A request that is answered and not stored."""

    needs_url = False

    def __init__(self, options: HandshakeOptions) -> None:
        self.method, self.verified = options.method, options.verified
        self.secret_at = options.secret
        self._challenge, self._token = options.challenge, options.token
        self._answer = Answer(
            options.reply, "handshake.reply", "challenge", "verify_token", *_SIGNED
        )
        self.signs = any(name in _SIGNED for name in self._answer.names)
        self.needs_verify_token = bool(self._token) or "verify_token" in self._answer.names
        present = dict.fromkeys(filter(None, (options.challenge, options.secret)), "*")
        # The body last, so that most deliveries are not read twice.
        self._when = sorted((present | options.when).items(), key=lambda c: c[0].startswith("body"))
        places = [*(place for place, _ in self._when), *filter(None, [self._token])]
        self.parses_body = not self.verified and any(p.startswith("body:") for p in places)
        for place in places:
            checked_place("a handshake's place", place, also=["body"])
        if self.method == "POST" and not self._when:
            raise ConfigError(
                "a handshake by POST needs challenge or when, or it is every delivery"
            )
        if not self._challenge and any(n.startswith("challenge") for n in self._answer.names):
            raise ConfigError("a handshake's reply holds {challenge}, so set challenge")
        self._reader: Reader = reader_for([*places, *self._answer.names])

    def view_if_meant(self, request: Request) -> View | None:
        if request.method != self.method or len(request.body) > _LARGEST:
            return None
        view = View(request, self._reader)
        try:
            for place, wanted in self._when:
                value = view.get(place)
                if value == b"" and place == self._challenge and self.signs:
                    continue  # to be refused
                if not (value if wanted == "*" else (value or b"") == wanted.encode()):
                    return None
        except Refused:  # an object or an array is there
            return None
        return view

    def answer(self, request: Request, key: Key | None, token: str, url: str) -> Reply | None:
        """None if the request is not this handshake. `token` is the verify token."""
        if not (view := self.view_if_meant(request)):
            return None
        view.url, view.given["verify_token"] = url, token.encode(errors="surrogateescape")
        ours = view.given["verify_token"]
        if self._token and not hmac.compare_digest(view.get(self._token) or b"", ours):
            raise Refused("bad_handshake", "the verify token does not match", 403)
        if self._challenge:
            challenge = view.given["challenge"] = view.get(self._challenge) or b""
            # The answer is made with the deliveries' key, so a challenge must never be their text.
            if len(challenge) > _LONGEST_CHALLENGE or (self.signs and not _is_word([challenge])):
                raise Refused("bad_handshake", "malformed challenge")
            if self.signs and key:
                signature = key.sign([challenge])
                texts = signature.hex().encode(), to_base64(signature).encode()
                view.given |= dict(zip(_SIGNED, texts, strict=True))
        return self._reply(view)

    def signs_for_anyone(self, parts: Parts) -> bool:
        """If so, a signature of this text proves nothing."""
        return self.signs and _is_word(parts)

    def _reply(self, view: View) -> Reply:
        return self._answer.filled(view)


def _is_word(parts: Parts) -> bool:
    return sum(map(len, parts)) <= _LONGEST_WORD and bool(_WORD.fullmatch(b"".join(parts)))
