"""Kinds of option that several commands take."""

import re
from datetime import UTC, datetime, timedelta

import click

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Moment(click.ParamType[datetime]):
    """A time ago, such as 2h, or a date and time, in UTC unless it says otherwise."""

    name = "time"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime:
        text = str(value).strip()
        try:
            if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text):
                return datetime.now(UTC) - timedelta(seconds=float(ago[1]) * _UNITS[ago[2]])
            moment = datetime.fromisoformat(text)
        except (ValueError, OverflowError):
            self.fail(f"{text!r} is not like 30m, 2h, 3d or 2027-01-31T09:00", param, ctx)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
