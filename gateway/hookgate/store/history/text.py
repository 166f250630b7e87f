"""Finding text in a body, however the body spells it and however a page has laid it out."""

import json
import re
from urllib.parse import unquote_plus

_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})++|\\["\\/bfnrt]')
_FIELD = re.compile(r'"([^"]+)":\s*"(.*?)"?,?', re.DOTALL)  # as a form's field is laid out
_WORD = re.compile(r"[a-z0-9]+")


class Needle:
    def __init__(self, text: str) -> None:
        self._plain = text.encode(errors="backslashreplace").lower()
        meant = _unescaped(text)
        # No encoder escapes ASCII letters or digits, so most bodies are ruled out undecoded.
        words = _WORD.findall(meant.encode(errors="replace").lower().decode())
        self._words = [word.encode() for word in sorted(set(words), key=len, reverse=True)[:4]]
        self._spellings = {text.casefold(), meant.casefold()}
        if field := _FIELD.fullmatch(meant.casefold().strip()):
            self._spellings.add(f"{field[1]}={field[2]}")
        self._unspaced = _unspaced(meant.casefold()) if re.search(r'["{\[]', text) else ""

    def is_in(self, body: bytes) -> bool:
        lowered = body.lower()
        if self._plain in lowered:
            return True
        if not all(word in lowered for word in self._words):
            return False
        text = body.decode(errors="replace")
        for reading in {text, unquote_plus(text)}:
            meant = _unescaped(reading).casefold()
            if any(spelling in meant for spelling in self._spellings):
                return True
            if self._unspaced and self._unspaced in _unspaced(meant):
                return True
        return False


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text)


def _unspaced(text: str) -> str:
    return "".join(text.split())
