"""A loopback TCP proxy that can lose a reply after Redis has run the command."""

import socket
import threading
from contextlib import suppress

from tests.harness import free_port


class Proxy:
    def __init__(self, target_port):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._target_port = target_port
        self._cuts = []
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)

    def cut(self, containing):
        """Hang up in place of the next reply that holds these bytes. Returns an Event for that."""
        done = threading.Event()
        with self._lock:
            self._cuts.append((containing, done))
        return done

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        target = ("127.0.0.1", self._target_port)
        with client, suppress(OSError), socket.create_connection(target) as server:
            for link in (client, server):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests = threading.Thread(target=self._relay, args=[client, server], daemon=True)
            requests.start()
            self._relay(server, client, self._is_cut)
            requests.join()

    def _relay(self, source, sink, is_cut=lambda data: False):
        with suppress(OSError):
            while (data := source.recv(2**18)) and not is_cut(data):
                sink.sendall(data)
        for link in (source, sink):
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def _is_cut(self, data):
        with self._lock:
            for cut in self._cuts:
                if cut[0] in data:
                    self._cuts.remove(cut)
                    cut[1].set()
                    return True
        return False


def _hang_up(listener):
    with listener, suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)  # closing alone would not end a waiting accept
