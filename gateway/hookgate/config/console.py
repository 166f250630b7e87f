"""The `[console]` table."""

from hookgate.config.tables import Table


class ConsoleSettings(Table, frozen=True):
    pass
