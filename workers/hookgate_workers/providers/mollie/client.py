"""Requests to Mollie: https://docs.mollie.com/reference/overview"""

from hookgate_workers.providers.client import Client


class MollieClient(Client):
    name = "Mollie"
    default_url = "https://api.mollie.com"
    credentials_hint = "token_env (or token_file), holding an API key"
