"""Shopify's API."""

from hookgate_workers.providers.parts import Parts
from hookgate_workers.providers.shopify.api import ShopifyApi
from hookgate_workers.providers.shopify.client import ShopifyClient

PARTS = Parts(ShopifyClient, latest=ShopifyApi)
