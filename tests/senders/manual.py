"""Writes docs/sender-list.md from the catalogue: `python -m tests.senders.manual`."""

from collections import Counter
from pathlib import Path

from hookgate.senders import SENDERS
from hookgate.senders.describing import about, facts_of

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "sender-list.md"


def counts():
    """The sentence that the README has too."""
    by = Counter(about(name).checked for name in SENDERS)
    return (
        f"{by['package']} are checked against the vendor's own package, {by['documentation']} "
        f"against its documentation or source, and {by['second-hand']} against second-hand "
        "notes only"
    )


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |" for line in lines
    )


def page():
    every = [facts_of(name) for name in SENDERS]
    named = sum(facts.checked != "definition" for facts in every)
    secrets = table(
        [
            "Sender",
            "For",
            "Its secret, and what else it needs",
            "The signature does not cover",
            "Checked",
        ],
        [
            [
                f"`{f.name}`",
                f.title,
                ". ".join([f.secret, *(f"Needs {n}" for n in f.needs)]),
                f.unsigned,
                f.checked,
            ]
            for f in every
        ],
    )
    events = table(
        ["Sender", "ID", "Type", "Retries", "Limits"],
        [[f"`{f.name}`", f.id, f.type, f.retries, f.limits] for f in every],
    )
    notes = table(
        ["Sender", "Modes", "Note"],
        [
            [f"`{f.name}`", ", ".join(f"`{m}`" for m in f.modes), f.note]
            for f in every
            if f.note or f.modes
        ],
    )
    return f"""\
<!-- Written from the catalogue by `python -m tests.senders.manual`. -->

# The list of senders

There are {named} senders by name, and {len(every) - named} generic ones. Of those by name,
{counts()}.
`hookgate senders WORD` shows the same facts, and [Senders](senders.md) explains them.

## Secrets and signatures

| Checked | Means |
|---|---|
| package | The tests run the vendor's own verifier or signer against ours |
| documentation | Read in the vendor's documentation or source; none of its code is run |
| second-hand | Taken from others' notes or receivers. Try it before you rely on it |
| definition | A generic sender, tested against independent code |

The grade is for how a request is verified. A header's name, the ID, the type and the retries may
be second-hand in any row. No sender was checked against a live account, and settings move.

{secrets}

## IDs, types and limits

Names are paths in the body, or headers; `+` joins them. With no ID, a retry [runs
again](senders.md#deliveries-with-no-id). "Retries" is what the sender does by itself after a
failure. The limits are the largest body; how long the sender waits for a reply, with `~` where
that is our assumption; how old a signed time may be, or how far past its `exp` a token; and how
long IDs are kept.

{events}

## Notes and modes

{notes}
"""


if __name__ == "__main__":
    PAGE.write_text(page())
