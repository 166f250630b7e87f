"""FastAPI + Celery: `uvicorn fastapi_celery:app`, and `celery -A fastapi_celery:celery worker`."""

import hmac
import json
import os
import ssl
from typing import Annotated
from urllib.parse import parse_qsl

from celery import Celery
from fastapi import FastAPI, Header, Request, Response
from fastapi.concurrency import run_in_threadpool

SECRET = os.environ["SECRET"].encode()
REPLICAS = int(os.environ["REPLICAS"])
url, _, query = os.environ["REDIS_URL"].partition("?")

celery = Celery(broker=url)
celery.conf.update(
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    task_ignore_result=True,
    broker_pool_limit=40,  # one for each of FastAPI's threads
    broker_use_ssl=query and dict(parse_qsl(query), ssl_cert_reqs=ssl.CERT_REQUIRED),
)
app = FastAPI()


@celery.task(name="parse", autoretry_for=(Exception,), retry_backoff=True, max_retries=14)
def parse(body):
    json.loads(body)


def enqueue(id, body):
    # All on the producer's own connection, since WAIT covers only that connection's writes.
    with celery.producer_or_acquire() as producer, producer.channel.conn_or_acquire() as redis:
        if redis.set(f"seen:{id}", 1, nx=True, ex=604_800):
            parse.apply_async([body.decode()], task_id=id, producer=producer, argsrepr="")
        # Redis asks its replicas once for all the threads that are waiting.
        return not REPLICAS or redis.wait(REPLICAS, 3000) >= REPLICAS


@app.post("/hooks/github")
async def receive(
    request: Request,
    x_github_delivery: Annotated[str, Header()],
    x_hub_signature_256: Annotated[str, Header()],
):
    body = await request.body()
    expected = f"sha256={hmac.digest(SECRET, body, 'sha256').hex()}"
    if not hmac.compare_digest(expected.encode(), x_hub_signature_256.encode()):
        return Response(status_code=401)
    is_safe = await run_in_threadpool(enqueue, x_github_delivery, body)
    return Response(status_code=200 if is_safe else 503)
