"""The senders' APIs, from which `latest` handlers get an entity's current state."""

from hookgate.config import Config
from hookgate.errors import ConfigError
from hookgate.latest import Api
from hookgate.store import Store
from hookgate_workers.apis.github import GitHubApi
from hookgate_workers.apis.stripe import StripeApi


def api_for(config: Config, source_name: str, store: Store) -> Api:
    """The built-in key and fetch for this source. Makes no request."""
    source = config.sources.get(source_name)
    match source and source.sender:
        case "github":
            return GitHubApi(config, source_name, store)
        case "stripe":
            return StripeApi(config, source_name, store)
    raise ConfigError(
        f"the source {source_name!r} has no built-in API, as only the senders github and stripe "
        "do; give its latest handlers your own key= and fetch="
    )
