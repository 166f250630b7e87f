"""Signed requests, made before the clock starts from @octokit/webhooks-examples' real payloads."""

import base64
import hashlib
import itertools
import json
import random
import uuid
from functools import cache
from typing import NamedTuple

from hookgate.senders import SENDERS, sign
from tests.harness import ROOT, SECRET

EXAMPLES = ROOT / "tests/node_modules/@octokit/webhooks-examples/api.github.com/index.json"
_MARK = "#" * 40  # stands for what makes each body unique
_serial = itertools.count()


class Post(NamedTuple):
    source: str
    ids: tuple[str, ...]
    """Of the events in it."""
    wire: bytes

    @classmethod
    def of(cls, source, ids, request):
        path = f"/hooks/{source}?{request.query}".rstrip("?")
        headers = {"host": "127.0.0.1", "content-length": len(request.body), **request.headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return cls(
            source, tuple(ids), f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + request.body
        )

    def to(self, source, path=None):
        """The same request for another source, or at a path of its own."""
        if source == self.source and not path:
            return self
        _, _, rest = self.wire.split(b" ", 2)
        return Post(source, self.ids, f"POST {path or f'/hooks/{source}'} ".encode() + rest)


def fresh_sha():
    return hashlib.sha1(b"%d" % next(_serial)).hexdigest()


def compact(data):
    return json.dumps(data, separators=(",", ":")).encode()


@cache
def examples():
    """(type, payload) for every example."""
    groups = json.loads(EXAMPLES.read_bytes())
    return [(group["name"], payload) for group in groups for payload in group["examples"]]


@cache
def push_body(size=None):
    """The example push nearest to 7.7 KB; or one cut down, or given more commits, to `size`."""
    pushes = (payload for type, payload in examples() if type == "push")
    push = min(pushes, key=lambda payload: abs(len(compact(payload)) - 7700)) | {"after": _MARK}
    if size is None:
        return compact(push)
    if size < len(compact(push)):
        push = {"ref": push["ref"], "after": _MARK}
    else:
        commit = push["commits"][0]
        more = (size - len(compact(push)) - 20) // (len(compact(commit)) + 1)
        push["commits"] = [commit] + [
            commit | {"id": fresh_sha(), "tree_id": fresh_sha()} for _ in range(more)
        ]
    room = size - len(compact(push | {"padding": ""}))
    return compact(push | {"padding": "".join(fresh_sha() for _ in range(room // 40 + 1))[:room]})


@cache
def attachment(size):
    """A body that hardly compresses, where a long push compresses very well."""
    content = base64.b64encode(random.Random(0).randbytes((size - 80) * 3 // 4)).decode()
    return compact({"ref": "main", "after": _MARK, "file": content})


def unique(body):
    return body.replace(_MARK.encode(), fresh_sha().encode(), 1)


def github(body, type="push", source="github", secret=SECRET, id=None):
    id = id or str(uuid.uuid4())
    request = sign(SENDERS["github"], secret, type, unique(body), id=id)
    request.headers |= {
        "accept": "*/*",
        "user-agent": "GitHub-Hookshot/044aadd",
        "x-github-hook-id": "292430182",
        "x-github-hook-installation-target-id": "79929171",
        "x-github-hook-installation-target-type": "repository",
    }
    return Post.of(source, [id], request)


def pushes(count, size=None, **options):
    return [github(push_body(size), **options) for _ in range(count)]


@cache
def _example_bodies():
    return [(compact(payload | {"unique": _MARK}), type) for type, payload in examples()]


def mixed(count):
    return [github(*pick) for pick in random.Random(count).choices(_example_bodies(), k=count)]
