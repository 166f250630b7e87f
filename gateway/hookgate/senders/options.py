"""The keys of a `[sources.*]` table that shape its sender."""

from typing import Annotated

import msgspec


class SenderOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    sender: str
    max_body: Annotated[int, msgspec.Meta(gt=0)] | None = None
