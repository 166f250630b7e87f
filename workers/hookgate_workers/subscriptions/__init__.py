"""Confirming subscriptions whose senders ask for a call back, which the ingress never makes."""
