"""GitHub's API."""

from hookgate_workers.providers.github.api import GitHubApi
from hookgate_workers.providers.github.client import GitHubClient
from hookgate_workers.providers.github.feed import GitHubFeed
from hookgate_workers.providers.parts import Parts

PARTS = Parts(GitHubClient, latest=GitHubApi, feed=GitHubFeed)
