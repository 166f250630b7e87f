"""What `hookgate senders` and the manual say of a built-in sender, read off its row."""

import re

import msgspec

from hookgate.senders import catalog
from hookgate.senders.configure import SENDERS, example_of
from hookgate.senders.options import About, Recipe, listed
from hookgate.senders.recipes import MECHANISMS, resolved
from hookgate.senders.sender import DAY, HOUR, MIB, USUAL_WAIT, Sender

CHECKED = {
    "package": "the vendor's package",
    "documentation": "the vendor's documentation or source",
    "second-hand": "second-hand notes only",
    "definition": "its own definition",
}


class Facts(msgspec.Struct, kw_only=True):
    """Code is marked as in Markdown."""

    name: str
    title: str
    checked: str
    secret: str
    needs: list[str]
    """What a source must set beside its secret."""
    unsigned: str
    id: str
    type: str
    retries: str
    limits: str
    modes: list[str]
    note: str


def about(name: str) -> About:
    return catalog.row(name).about or About()


def matching(word: str) -> list[str]:
    def plain(text: str) -> str:
        return re.sub(r"[\W_]", "", text.lower())

    return [name for name in catalog.names() if plain(word) in plain(f"{name} {about(name).title}")]


def facts_of(name: str) -> Facts:
    sender, recipe, own = SENDERS[name], resolved(example_of(name)), about(name)
    parent = catalog.row(name).sender
    base = about(parent) if parent not in MECHANISMS and catalog.has(parent) else About()
    unsigned = base.unsigned if own.unsigned is None else own.unsigned
    if base.title and recipe.type:
        unsigned = "Type" if "header:" in recipe.type else ""
    type = _type(recipe) if recipe.type else base.type or "`type`"
    return Facts(
        name=name,
        title=own.title,
        checked=own.checked,
        secret=own.secret,
        needs=_needs(sender, own),
        unsigned=_unsigned(sender, recipe) if unsigned is None else unsigned,
        id=own.id or base.id or _id(recipe),
        type=own.type or type,
        retries=own.retries or "Not known",
        limits=_limits(sender, recipe),
        modes=list(recipe.modes or ()),
        note=own.note,
    )


def _needs(sender: Sender, own: About) -> list[str]:
    needs = [f"`account`: {own.account[0].lower()}{own.account[1:]}"] if own.account else []
    if sender.url_token:
        needs.append("`verify_token_env`, and a URL that ends in `?token=` and that token")
    elif sender.needs_verify_token:
        needs.append("`verify_token_env`")
    return needs + ["`public_url`"] * sender.signs_url


def _unsigned(sender: Sender, recipe: Recipe) -> str:
    if sender.scheme.algorithm.is_token:
        return "Nothing is signed"
    if recipe.sender == "jwt" and "{body" not in f"{recipe.claims} {recipe.signed}":
        return "Time" if recipe.whole_body else "The whole request"
    gaps = {
        "ID": bool(sender.id.header_names) and not sender.scheme.id_header,
        "type": bool(sender.type.header_names),
        "time": not (sender.sent_at or sender.scheme.is_timed),
    }
    text = ", ".join(gap for gap, is_there in gaps.items() if is_there)
    return text[:1].upper() + text[1:]


def _places(places: str | list[str] | None) -> str:
    def one(place: str) -> str:
        return " or ".join(f"`{choice.partition(':')[2]}`" for choice in place.split(" | "))

    return " + ".join(map(one, listed(places)))


def _id(recipe: Recipe) -> str:
    if recipe.id in (None, "none"):
        return "None"
    if recipe.id == "body":
        return "A hash of the body" + f", less `{recipe.id_ignores}`" * bool(recipe.id_ignores)
    return "A hash of " * str(recipe.id).startswith("hash:") + _places(recipe.id)


def _type(recipe: Recipe) -> str:
    if recipe.type == "unknown":
        return "Not known: set `type`"
    return "Always " * str(recipe.type).startswith("text:") + _places(recipe.type)


def _limits(sender: Sender, recipe: Recipe) -> str:
    size = sender.max_body
    is_assumed = recipe.time_limit is None and sender.time_limit == USUAL_WAIT
    is_timed = sender.sent_at or any(scheme.is_timed for scheme in sender.schemes)
    age = "`exp` +" if recipe.sender == "jwt" and not recipe.timestamp else "age"
    limits = [
        "batches" if sender.batch else "",
        f"{size // MIB} MiB" if size >= MIB else f"{size // 1024} KiB",
        f"waits {'~' * is_assumed}{sender.time_limit:g} s",
        f"{age} {_span(sender.retry_window or sender.tolerance)}" if is_timed else "",
        f"IDs {int(sender.remember // DAY)} days",
    ]
    return ", ".join(filter(None, limits))


def _span(seconds: float) -> str:
    units = ((2 * DAY, DAY, "days"), (HOUR, HOUR, "h"), (60, 60, "min"), (0, 1, "s"))
    return next(f"{seconds / size:g} {unit}" for least, size, unit in units if seconds >= least)
