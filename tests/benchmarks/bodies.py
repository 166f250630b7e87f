"""Deliveries that differ as a busy GitHub App's do, and are the same in every run.

Each is one of @octokit/webhooks-examples' real payloads, for one of 1,000 accounts, with IDs,
hashes and times of its own, and some text whose length has a long tail.
"""

import base64
import random
import re
import string
import time
import uuid
from functools import cache

from tests.benchmarks.posts import compact, examples, github

_FIELDS = re.compile(
    rb"(?P<name>Codertocat|Hello-World|[Oo]cto-?(?:org|repo|cat|coders))"
    rb"|(?P<hash>\b[0-9a-f]{40}\b)"
    rb"|(?P<time>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)"
    rb'|(?P<node>(?<="node_id":")[^"]+)'
    rb'|(?P<number>(?:(?<=id":)|(?<=/))[1-9]\d{4,}\b)'
)
_choose = random.Random(0)
_made = []


def varied(count, start=0, source="github", path=None):
    """That part of one endless series of signed deliveries. Ask before the clock starts."""
    while len(_made) < start + count:
        type, body = varied_body(_choose)
        _made.append(github(body, type, id=str(uuid.UUID(int=_choose.getrandbits(128)))))
    return [post.to(source, path) for post in _made[start : start + count]]


def varied_body(choose):
    """(type, body)"""
    type, template, fields = choose.choice(_templates())
    names, times, prose = _stock()
    account = choose.randrange(len(names))
    values = {}
    for number, (key, kind) in enumerate(fields):
        match kind:
            case "name":
                values[key] = names[account - number]
            case "hash":
                values[key] = choose.randbytes(20).hex().encode()
            case "time":
                values[key] = times[choose.getrandbits(14)]
            case "node":
                values[key] = b"MDQ6" + base64.b64encode(choose.randbytes(12))
            case "number":
                values[key] = b"%d" % (10**7 + choose.getrandbits(30))
    start = choose.randrange(len(prose) // 2)
    length = min(round(choose.lognormvariate(5, 1.4)), 65_536)  # half are under 150 bytes
    values[b"text"] = prose[start : start + length]
    return type, template % values


@cache
def _templates():
    return [(type, *_template(payload)) for type, payload in examples()]


def _template(payload):
    """A value that a payload repeats, such as an ID in many URLs, stays repeated."""
    fields = {}

    def slot(match):
        key, _ = fields.setdefault(match[0], (b"%d" % len(fields), match.lastgroup))
        return b"%(" + key + b")b"

    body = _FIELDS.sub(slot, compact(payload).replace(b"%", b"%%"))
    return body[:-1] + b',"text":"%(text)b"}', list(fields.values())


@cache
def _stock():
    """Names, times, and prose in which a few words are common and most are rare."""
    choose = random.Random(1)

    def word(shortest, longest):
        return "".join(choose.choices(string.ascii_lowercase, k=choose.randint(shortest, longest)))

    names = [word(5, 14).encode() for _ in range(1000)]
    moments = (time.gmtime(choose.randrange(1_600_000_000, 1_800_000_000)) for _ in range(2**14))
    times = [time.strftime("%Y-%m-%dT%H:%M:%S", moment).encode() for moment in moments]
    words = [word(2, 9) for _ in range(5000)]
    prose = choose.choices(words, [1 / rank for rank in range(1, 5001)], k=200_000)
    return names, times, " ".join(prose).encode()
