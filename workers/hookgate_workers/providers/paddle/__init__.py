"""Paddle's API."""

from hookgate_workers.providers.paddle.client import PaddleClient
from hookgate_workers.providers.paddle.feed import PaddleFeed
from hookgate_workers.providers.parts import Parts

PARTS = Parts(PaddleClient, feed=PaddleFeed)
