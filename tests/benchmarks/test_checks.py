"""A benchmark must fail, and not report a figure, when the job was not done."""

import pytest

from hookgate.store.redis import keys
from tests.benchmarks.load import BenchmarkFailed, Load, send
from tests.benchmarks.posts import github
from tests.benchmarks.stacks import Hookgate
from tests.harness import request


def test_a_lost_repeated_or_refused_delivery_fails_the_run(project, redis_server):
    stack = Hookgate(project, redis_server.client)
    project.audited = False
    stack.serve()
    posts = [github(b"{}") for _ in range(20)]
    load = stack.deliver(Load(posts, 4))
    assert sorted(post for post, *_ in load.replies) == sorted(posts)

    with pytest.raises(BenchmarkFailed, match="20 got a 2xx, but 0 were handled"):
        stack.check_handled()
    with pytest.raises(BenchmarkFailed, match="duplicates"):
        stack.deliver(Load(posts[:1]))
    with pytest.raises(BenchmarkFailed, match=r"refused: .401: 1"):
        stack.deliver(Load([github(b"{}", secret="wrong")]))

    (lost,) = posts[7].ids
    stack.redis.delete(keys.EVENT + keys.event_job("github", lost))
    with pytest.raises(BenchmarkFailed, match=f"1 got a 2xx but are not stored: {lost}"):
        stack.check(load, duplicates=True)


def test_a_load_goes_to_any_path_and_stops_on_time(project):
    project.serve()
    posts = [github(b"{}").to("github", "/elsewhere") for _ in range(50)]
    send(project.port, load := Load(posts, 1, seconds=0, keep_bodies=True))
    [(post, status, *_)] = load.replies
    expected = request(project.port, "POST", "/elsewhere")
    assert (status, load.bodies[post.ids].decode()) == (404, expected.text)
