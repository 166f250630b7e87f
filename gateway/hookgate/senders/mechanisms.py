"""From a recipe's keys to its schemes. What only a few senders need is imported when one does."""

import re
from dataclasses import replace
from typing import Any

from hookgate.errors import ConfigError
from hookgate.senders.fields import Field, Header
from hookgate.senders.keys import LOGIN, TOKEN, Algorithm, hmac_with
from hookgate.senders.options import Recipe, listed
from hookgate.senders.places import HEADER_NAME, PATH
from hookgate.senders.public_keys import ED25519, ecdsa_with, rsa_with
from hookgate.senders.recipes import MECHANISM_KEYS, MECHANISMS, given
from hookgate.senders.schemes import Scheme, Signature
lazy from hookgate.senders.chains import Chain
lazy from hookgate.senders.described import OWN_NAMES, Described
lazy from hookgate.senders.fetched import FetchedKeys, KeySource
lazy from hookgate.senders.jws import ALGORITHMS, WHOLE_BODY, Jws, jws_with
lazy from hookgate.senders.templates import Template, checked_place

_SIMPLE_NAMES = {"body", "timestamp", "id", "url", "method"}
_AUTHORIZATION: tuple[str, ...] = ("header:Authorization",)
_MOVABLE = ("jwks_url", "key_url", "root_sha256")


def schemes_for(recipe: Recipe, id: Field) -> list[Scheme]:
    mechanism = recipe.sender or ""
    if mechanism not in MECHANISMS:
        raise ConfigError(f"also takes only these senders: {', '.join(MECHANISMS)}")
    _refuse_other_keys(recipe, MECHANISMS[mechanism])
    if mechanism in ("token", "basic"):
        return _tokens(recipe)
    if mechanism == "jwt":
        return [_jwt(recipe, id)]
    return [_signature(recipe, id, algorithm) for algorithm in _algorithms(recipe)]


def with_keys_moved(scheme: Scheme, recipe: Recipe) -> Scheme:
    """For a sender in Python, whose recipe may say only where its keys are."""
    source: Any = scheme.key_source
    is_fetched = hasattr(source, "urls")
    _refuse_other_keys(recipe, _MOVABLE[:2] if is_fetched else _MOVABLE[2:] if source else ())
    if urls := listed(recipe.jwks_url or recipe.key_url):
        return replace(scheme, key_source=replace(source, url=urls))
    if recipe.root_sha256:
        return replace(scheme, key_source=replace(source, roots=_roots(recipe)))
    return scheme


def _refuse_other_keys(recipe: Recipe, own: tuple[str, ...]) -> None:
    for key in sorted(given(recipe).keys() & MECHANISM_KEYS - set(own)):
        owners = " or ".join(f'"{name}"' for name, keys in MECHANISMS.items() if key in keys)
        raise ConfigError(f"{key} applies only to senders like {owners}")


def _algorithms(recipe: Recipe) -> list[Algorithm]:
    hash = recipe.hash or "sha256"
    if recipe.sender == "hmac":
        plain = "{secret}" in (recipe.signed or "")
        encodings = listed(recipe.secret_encoding) or ("text",)
        return [hmac_with(hash, encoding, plain=plain) for encoding in encodings]
    if hash == "md5":
        raise ConfigError('hash = "md5" applies only to sender = "hmac"')
    if recipe.sender == "rsa":
        return [rsa_with(hash, pss=recipe.padding == "pss")]
    return [ecdsa_with(hash) if recipe.sender == "ecdsa" else ED25519]


def _places(recipe: Recipe) -> tuple[str, ...]:
    kinds = {
        "header": ("header", listed(recipe.header), HEADER_NAME),
        "query": ("query", listed(recipe.query), r"[^\s&=]+"),
        "field": ("body", listed(recipe.field), PATH),
    }
    for key, (_, names, pattern) in kinds.items():
        if not all(re.fullmatch(pattern, name) for name in names):
            raise ConfigError(f'sender = "{recipe.sender}" needs {key} to be a plain name')
    return tuple(f"{kind}:{name}" for kind, names, _ in kinds.values() for name in names)


def _common(recipe: Recipe, id: Field, signed: str) -> dict[str, Any]:
    """What `Described` takes of a recipe, checked."""
    separators, stamp = listed(recipe.separator or None), recipe.timestamp
    if "{id}" in signed and not isinstance(id, Header):
        raise ConfigError('signed holds {id}, so id must be like "header:X-Id"')
    is_claim = recipe.sender == "jwt" and not signed and (stamp or "").startswith("claim:")
    if ("{timestamp}" in signed) != (stamp is not None) and not is_claim:
        raise ConfigError("timestamp and a {timestamp} in signed go together: set both or neither")
    if recipe.timestamp_format and not stamp:
        raise ConfigError("timestamp_format needs timestamp")
    forms = rf"(header|item):{HEADER_NAME}|query:[^\s&=]+|body:{PATH}"
    if stamp is not None and not (is_claim or re.fullmatch(forms, stamp)):
        raise ConfigError('timestamp must be like "header:X-Timestamp", "item:t" or "body:a.b"')
    if ((stamp or "").startswith("item:") or "{item:" in signed) and not separators:
        raise ConfigError('an item of the header is signed, so set separator, such as ","')
    if any(not one or one in (recipe.prefix or "") for one in separators):
        raise ConfigError("prefix must not hold the separator")
    if "{secret}" in signed and (recipe.sender != "hmac" or recipe.prehash):
        raise ConfigError('signed may hold {secret} only with sender = "hmac", and no prehash')
    return {
        "prefix": recipe.prefix or "",
        "separators": separators,
        "signed": signed,
        "id_header": id.name if "{id}" in signed and isinstance(id, Header) else "",
        "timestamp": stamp or "",
        "timestamp_format": recipe.timestamp_format or "seconds",
        "key_source": _key_source(recipe),
        "per_item": _is_in_item(recipe),
    }


def _signature(recipe: Recipe, id: Field, algorithm: Algorithm) -> Scheme:
    if not (at := _places(recipe)):
        raise ConfigError(f'sender = "{recipe.sender}" needs header, where the signature is')
    signed = _covering_body("{body}" if recipe.signed is None else recipe.signed)
    keys = _common(recipe, id, signed)
    keys |= {"algorithm": algorithm, "encoding": recipe.encoding or "hex"}
    kind, _, stamp = keys["timestamp"].partition(":")
    is_simple = (
        len(at) == 1
        and at[0].startswith("header:")
        and at[0].lower() != "header:authorization"
        and set(re.findall(r"\{(\w*)(?:\}|(?=:))", signed)) <= _SIMPLE_NAMES
        and "{body:" not in signed
        and kind in ("", "header", "item")
        and not (recipe.prehash or stamp == "0" or len(keys["separators"]) > 1)
    )
    if is_simple:
        keys["separator"] = "".join(keys.pop("separators"))
        keys["timestamp"] = stamp + "=" * (kind == "item")
        return Signature(at[0].removeprefix("header:"), **keys)
    Template(signed).check("signed", *OWN_NAMES)
    return Described(at=at, prehash=bool(recipe.prehash), **keys)


def _covering_body(signed: str) -> str:
    if not re.search(r"\{(body|form\}|json:)", signed):
        raise ConfigError("signed must hold {body}, or parts of it such as {body:a.b}")
    return signed


def _tokens(recipe: Recipe) -> list[Scheme]:
    if recipe.sender == "basic":
        return [
            Described(
                at=_AUTHORIZATION, prefix="Basic ", encoding="base64", signed="", algorithm=LOGIN
            )
        ]
    at, prefix = _places(recipe), recipe.prefix or ""
    if not at:
        at, prefix = _AUTHORIZATION, "Bearer " if recipe.prefix is None else prefix
    if ">" in (recipe.field or ""):
        raise ConfigError("a token's field must not be inside text, where it could not be hidden")
    has_header = at[0].startswith("header:")
    return [
        Described(
            at=(place,),
            prefix=prefix if place.startswith("header:") or not has_header else "",
            separators=listed(recipe.separator or None),
            encoding="text",
            signed="",
            algorithm=TOKEN,
            per_item=_is_in_item(recipe),
        )
        for place in at
    ]


def _is_in_item(recipe: Recipe) -> bool:
    """Whether the proof's field is in the items of the batch."""
    array = (recipe.batch or "").partition("body:")[2]
    return bool(array and recipe.field and recipe.field.startswith(f"{array}.0."))


def _jwt(recipe: Recipe, id: Field) -> Scheme:
    signed = _covering_body(recipe.signed) if recipe.signed else ""
    Template(signed).check("signed", *OWN_NAMES)
    keys = _common(recipe, id, signed)
    at = (WHOLE_BODY,) if recipe.whole_body else _places(recipe)
    if not at:
        at, keys["prefix"] = _AUTHORIZATION, keys["prefix"] or "Bearer "
    algorithms = listed(recipe.algorithm)
    if not set(algorithms) <= set(ALGORITHMS):
        raise ConfigError(f"algorithm must be among {', '.join(ALGORITHMS)}")
    named = {"iss": recipe.issuer, "aud": recipe.audience}
    wanted = {name: value for name, value in named.items() if value} | (recipe.claims or {})
    if signed and wanted:
        raise ConfigError("with signed, a token has no claims: remove issuer, audience and claims")
    if keys["key_source"]:
        if any(name.startswith("HS") for name in algorithms):
            raise ConfigError("a published key cannot be a shared secret: remove HS from algorithm")
        algorithms = algorithms or tuple(a for a in ALGORITHMS if not a.startswith("HS"))
        # Whoever else the issuer serves has tokens under the same keys.
        is_tied = recipe.url_token or recipe.account_at
        if not (is_tied or (recipe.issuer and recipe.audience)):
            raise ConfigError("with published keys, set issuer and audience, or url_token")
    claims = {
        name: value
        if isinstance(value, bool)
        else tuple(Template(text).check(f"the claim {name}", "account") for text in listed(value))
        for name, value in wanted.items()
    }
    endorsement = checked_place("endorsement", recipe.endorsement) if recipe.endorsement else ""
    return Jws(
        at=at, algorithm=jws_with(*algorithms), claims=claims, endorsement=endorsement, **keys
    )


def _key_source(recipe: Recipe) -> KeySource | None:
    if sum(getattr(recipe, key) is not None for key in _MOVABLE) > 1:
        raise ConfigError(f"set only one of {', '.join(_MOVABLE)}")
    if recipe.root_sha256:
        return Chain(_roots(recipe))
    if not (urls := listed(recipe.jwks_url or recipe.key_url)):
        if recipe.key_id or recipe.key_headers or recipe.key_body:
            raise ConfigError("key_id, key_headers and key_body need jwks_url or key_url")
        return None
    if "{key_id}" in urls[0] and not (recipe.key_id or recipe.sender == "jwt"):
        raise ConfigError('key_url holds {key_id}, so set key_id, like "header:X-Key-Id"')
    place = checked_place("key_id", recipe.key_id) if recipe.key_id else ""
    return FetchedKeys(urls, place, recipe.key_headers or {}, recipe.key_body or {})


def _roots(recipe: Recipe) -> tuple[str, ...]:
    roots = tuple(root.replace(":", "").lower() for root in listed(recipe.root_sha256))
    if not all(re.fullmatch("[0-9a-f]{64}", root) for root in roots):
        raise ConfigError("root_sha256 must be 64 hex digits")
    return roots
