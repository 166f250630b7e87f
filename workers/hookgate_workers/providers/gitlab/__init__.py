"""GitLab's API."""

from hookgate_workers.providers.gitlab.client import GitLabClient
from hookgate_workers.providers.gitlab.feed import GitLabFeed
from hookgate_workers.providers.parts import Parts

PARTS = Parts(GitLabClient, feed=GitLabFeed)
