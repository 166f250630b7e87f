"""Results as Markdown and SVG."""

import json
import os
import platform
import re
import subprocess
from html import escape
from importlib.metadata import version
from pathlib import Path

import psutil

from tests.benchmarks.measure import settings
from tests.harness import ROOT

# Mid tones, which read on white and on black alike.
_TEXT, _OURS, _THEIRS = "#768390", "#2f81f7", "#9aa4af"


def number(value):
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:.1f}"


def inline(figures):
    return ", ".join(f"{name} {number(value)}" for name, value in figures.items())


def table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(number, cells))} |")
    print(flush=True)


def machine(peers=False):
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    versions = {"Python": platform.python_version(), "Redis": _version_of("redis-server")}
    versions |= {name: version(name) for name in ("hookgate", "uvicorn", "starlette", "rq")}
    if peers:
        versions |= {name: version(name) for name in ("fastapi", "celery")}
        versions["Node"] = _version_of("node")
        for name in ("fastify", "bullmq", "ioredis"):
            package = ROOT / "tests/node_modules" / name / "package.json"
            versions[name] = json.loads(package.read_text())["version"]
    return (
        f"{os.cpu_count()} cores ({model[1] if model else platform.machine()}), shared with Redis "
        f"and the load generator; {psutil.virtual_memory().total / 2**30:.0f} GiB; "
        f"{platform.system()}; `appendfsync always`. {inline(versions)}."
        + (f" **Run at {settings.scale:g} times the usual size.**" if settings.scale != 1 else "")
    )


def chart(panels):
    """Bars for {title: {label: value}}, two panels to a row."""
    parts, tall = [], 41 + 23 * max(map(len, panels.values()), default=0)
    for position, (title, bars) in enumerate(panels.items()):
        parts.append(f'<g transform="translate({position % 2 * 380} {position // 2 * tall})">')
        parts.append(f'<text y="16" font-weight="600">{escape(title)}</text>')
        for line, (label, value) in enumerate(bars.items()):
            y, width = 28 + line * 23, max(180 * value / max(bars.values()), 1)
            colour = _OURS if label == "hookgate" else _THEIRS
            parts += [
                f'<text y="{y + 13}">{escape(label)}</text>',
                f'<rect x="120" y="{y}" width="{width:.0f}" height="17" rx="2" fill="{colour}"/>',
                f'<text x="{126 + width:.0f}" y="{y + 13}">{number(value)}</text>',
            ]
        parts.append("</g>")
    height = (len(panels) + 1) // 2 * tall
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 {height}" width="740" '
        f'role="img" font-family="system-ui, sans-serif" font-size="13" fill="{_TEXT}">'
    )
    return "\n".join([start, "<title>hookgate beside its peers</title>", *parts, "</svg>\n"])


def _version_of(program):
    output = subprocess.check_output([program, "--version"], text=True)
    return re.search(r"\d+\.\d+\.\d+", output)[0]
