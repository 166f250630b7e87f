"""Kinds of option that several commands take."""

from datetime import datetime

import click

from hookgate.errors import HookgateError
from hookgate.operating.words import parse_moment


class Moment(click.ParamType[datetime]):
    """A time ago, such as 2h, or a date and time, in UTC unless it says otherwise."""

    name = "time"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime:
        try:
            return parse_moment(str(value), is_end=bool(param and param.name == "until"))
        except HookgateError as error:
            self.fail(str(error), param, ctx)
