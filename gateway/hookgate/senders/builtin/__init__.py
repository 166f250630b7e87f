"""The senders that hookgate knows. Those with rules of their own have a module each."""
