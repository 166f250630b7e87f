"""The operator's pages, the RQ dashboard and /metrics: one Flask app behind one sign-in."""
