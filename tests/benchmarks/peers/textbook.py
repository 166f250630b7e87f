"""The textbook ingress, `app`; and `limit`, which verifies and stores nothing."""

import hmac
import os

from redis import Redis
from rq import Queue
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.routing import Route

SECRET = os.environ["SECRET"].encode()
REPLICAS = int(os.environ["REPLICAS"])
redis = Redis.from_url(os.environ["REDIS_URL"])
queue = Queue("github", connection=redis)


def enqueue(id, body):
    if redis.set(f"seen:{id}", 1, nx=True, ex=604_800):
        queue.enqueue("textbook_job.parse", body, job_id=id)
    if REPLICAS:
        # WAIT covers what came before its connection's last write, and RQ's came from a pool.
        pipeline = redis.pipeline(transaction=False).expire(f"seen:{id}", 604_800)
        if pipeline.wait(REPLICAS, 3000).execute()[-1] < REPLICAS:
            raise OSError("no replica confirmed the write")


def ingress(store):
    async def receive(request):
        body = await request.body()
        expected = f"sha256={hmac.digest(SECRET, body, 'sha256').hex()}".encode()
        given = request.headers.get("x-hub-signature-256", "").encode()
        if not hmac.compare_digest(expected, given):
            return Response(status_code=401)
        if store:
            await run_in_threadpool(store, request.headers["x-github-delivery"], body)
        return Response()

    return Starlette(routes=[Route("/hooks/github", receive, methods=["POST"])])


app, limit = ingress(enqueue), ingress(None)
