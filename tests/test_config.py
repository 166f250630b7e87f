import os

import pytest

from hookgate import HookgateError
from hookgate.config.loading import load_config
from hookgate.config.sources import receiver_of, secrets_of, sender_of

SOURCE = '[sources.shop]\nsender = "github"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})

    def load(text, **files):
        for name, content in {"hookgate.toml": text, **files}.items():
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / name.replace("dot_", ".")).write_bytes(data)
        return load_config(tmp_path / "hookgate.toml")

    return load


@pytest.mark.parametrize(
    "line",
    ["A=s$cret\n", "A=s$cret\r\n", '\ufeffA="s$cret"', "export A='s$cret' # note", "A = s$cret \n"],
)
def test_files_as_people_save_them_read_like_clean_ones(load, line):
    text = "\ufeff" + (SOURCE + 'secret_env = "A"\nsecret_file = ["lf", "crlf"]').replace(
        "\n", "\r\n"
    )
    config = load(text, dot_env=line, lf="s$cret\n", crlf="\ufeffs$cret\r\n")
    assert secrets_of(config, "shop") == ["s$cret"] * 3


@pytest.mark.parametrize("names", ['"BAD"', '["GOOD", "BAD"]'])
@pytest.mark.parametrize("line", ["", "BAD=", "BAD='  '"])
def test_an_unset_or_blank_secret_names_its_source_and_variable(load, names, line):
    config = load(f"{SOURCE}secret_env = {names}", dot_env=f"GOOD=hush-hush\n{line}")
    with pytest.raises(HookgateError, match=r"sources\.shop: the variable BAD is") as raised:
        receiver_of(config, "shop")
    assert "hush" not in str(raised.value)


def test_wherever_seconds_are_taken_so_is_a_time_with_a_unit(load):
    config = load("""
        retry = { first_delay = "0.5s", max_delay = "15m" }
        retention = { done = "400d", unhandled = 60 }
        [sources.shop]
        sender = "hmac"
        prefix = "1s"
        tolerance = "12h"
        catch_up = { every = "90s" }
        [sources.other]
        sender = "stripe"
        tolerance = "off"
        [destinations.d]
        url = "http://127.0.0.1"
        events = { shop = ["1d"] }
        rate = [40, "1m"]
    """)
    shop, destination = config.sources["shop"], config.destinations["d"]
    assert (config.retry.first_delay, config.retry.max_delay) == (0.5, 900)
    assert (config.retention.done, config.retention.unhandled) == (34_560_000, 60)
    assert (shop.tolerance, shop.catch_up.every, destination.rate) == (43_200, 90, (40, 60))
    assert (shop.prefix, destination.events) == ("1s", {"shop": ["1d"]})
    assert config.sources["other"].tolerance == "off"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("handler = 'a'", "unknown key `handler`"),
        (SOURCE + "secret = 'hush'", "sources.shop: unknown key `secret`"),
        (SOURCE + "[sources.shop.api]\ntoken = 'hush'", "sources.shop.api: unknown key `token`"),
        ("[sources.shop]", "missing key `sender`"),
        ("[retry]\nattempts = 0", "retry.attempts"),
        ("[retry]\nfirst_delay = 9\nmax_delay = 1", "first_delay must not be more"),
        ("[redis]\ndurability = 'ssd'", "redis.durability"),
        ("[sources.app]\nsender = 'github'", "reserved"),
        ("[sources.'a/b']\nsender = 'github'", "letters, digits"),
        ("[destinations.d]\nurl = 'hush'\nevents = {app = ['*']}", "must start with https://"),
        ("[destinations.d]\nurl = 'http://a'\nevents = {nope = ['*']}", "no known source"),
        ("[retention]\ndone = 'hush'", 'retention.done: expected seconds, or a time like "90s"'),
        ("[retention]\ndone = '0s'", "retention.done"),
        ("[retention]\ndone = '4000d'", "retention.done"),
        ("[retry]\nattempts = '3s'", "retry.attempts"),
        ("[retry]\nfirst_delay = '2m'\nmax_delay = '90s'", "first_delay must not be more"),
        (SOURCE + "tolerance = '5 minutes'", "sources.shop.tolerance"),
        ("a = ", "not valid TOML"),
        ("handlers = 'a'".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_configuration_names_the_key(load, text, cause):
    with pytest.raises(HookgateError, match=cause) as raised:
        load(text)
    assert "hush" not in str(raised.value)


def test_many_sources_share_a_sender_only_if_they_describe_it_alike_and_errors_name_few(load):
    table = '[sources.s{0}]\nsender = "github"\nsecret_env = "S{0}"\nmax_body = {1}\n'
    config = load("".join(table.format(n, 1 + n % 2) for n in range(60)))
    assert sender_of(config, "s0") is sender_of(config, "s2")
    assert [sender_of(config, name).max_body for name in ("s0", "s1")] == [1, 2]
    with pytest.raises(HookgateError, match=r"s48, s49, \.\.\.$"):
        config.source("other")
