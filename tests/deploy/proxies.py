"""Real nginx and Caddy on the shipped files, moved to loopback and a temporary directory."""

import http.client
import json
import os
import re
import ssl
import subprocess
from contextlib import suppress

from tests.deploy.certificates import write_certificate
from tests.harness import ROOT, Process, Reply, free_port, is_listening, program, wait_for

_NGINX_MAIN = """
daemon off;
{user}
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary}
    include {site};
}}
"""


class ReverseProxy:
    def __init__(self, kind, directory, ingress_ports, console_port):
        self.public, self.private = free_port(), free_port()
        self.kind, self._directory = kind, directory
        self._trust = ssl.create_default_context(cafile=write_certificate(directory)[0])
        self._moves = {
            "127.0.0.1:8000": f"127.0.0.1:{ingress_ports[0]}",
            "127.0.0.1:8002": f"127.0.0.1:{ingress_ports[1]}",
            "127.0.0.1:8001": f"127.0.0.1:{console_port}",
            ":8443": f":{self.private}",
            "hooks.example.com": "localhost",
            "/etc/ssl/hookgate": str(directory),
        }
        homes = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(directory))
        self._env = {"PATH": os.environ["PATH"]} | homes
        command = {"nginx": self._nginx, "caddy": self._caddy}[kind]()
        self.process = Process(command, directory / f"{kind}.log", env=self._env)
        ports = self.public, self.private
        wait_for(lambda: self.process.poll() is not None or all(map(is_listening, ports)))
        assert self.process.poll() is None, self.process.output

    def request(self, method, path, body=None, headers=None, port=None):
        connection = http.client.HTTPSConnection(
            "localhost", port or self.public, timeout=60, context=self._trust
        )
        try:
            with suppress(ssl.SSLError, ConnectionError):  # a reply may come before the body's end
                connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.read().decode(errors="replace"), reply.headers)
        finally:
            connection.close()

    def _moved(self, name, moves):
        text, moves = (ROOT / "deploy" / name).read_text(), self._moves | moves
        assert [old for old in moves if old not in text] == []
        text = re.sub("|".join(map(re.escape, moves)), lambda found: moves[found[0]], text)
        (self._directory / name).write_text(text)
        return self._directory / name

    def _nginx(self):
        nginx, directory = program("nginx"), self._directory
        moves = {"listen 443": f"listen 127.0.0.1:{self.public}", "/var/log/nginx": str(directory)}
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        main = _NGINX_MAIN.format(
            user="user root;" if os.getuid() == 0 else "",  # nobody could not enter the directory
            temporary=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
            site=self._moved("nginx.conf", moves),
        )
        (directory / "main.conf").write_text(main)
        return [nginx, "-e", "stderr", "-p", directory, "-c", directory / "main.conf"]

    def _caddy(self):
        caddy = program("caddy")
        moves = {
            ":443": f":{self.public}",
            "# tls ": "tls ",
            "auto_https disable_redirects": "auto_https off\nadmin off\ndefault_bind 127.0.0.1",
        }
        options = ["--adapter", "caddyfile", "--config", self._moved("Caddyfile", moves)]
        adapted = json.loads(subprocess.check_output([caddy, "adapt", *options], env=self._env))
        # Checked before it runs: it must ask no certificate authority, and open no other port.
        assert adapted["admin"]["disabled"]
        for server in adapted["apps"]["http"]["servers"].values():
            assert server["automatic_https"]["disable"]
            assert server["listen"] in ([f"127.0.0.1:{p}"] for p in (self.public, self.private))
        return [caddy, "run", *options]
