"""What one process remembers of an API's replies."""

import threading
from collections import OrderedDict


class Cache[T]:
    """Thread-safe. Past `capacity`, drops whatever has gone unused for longest."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._items: OrderedDict[str, tuple[T, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> T | None:
        with self._lock:
            if key not in self._items:
                return None
            self._items.move_to_end(key)
            return self._items[key][0]

    def put(self, key: str, value: T, size: int = 1) -> None:
        self.drop(key)
        with self._lock:
            if key not in self._items:
                self._items[key] = value, size
                self._room -= size
            while self._room < 0:
                self._room += self._items.popitem(last=False)[1][1]

    def drop(self, key: str) -> None:
        with self._lock:
            self._room += self._items.pop(key, (None, 0))[1]
