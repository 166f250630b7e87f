"""The public HTTP endpoint: verify, store, answer."""
