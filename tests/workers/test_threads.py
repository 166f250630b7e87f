"""The queue from which handlers' threads take their work."""

import random
import threading

import pytest

from hookgate_workers.execution.threads import WorkQueue


@pytest.mark.parametrize("seed", range(3))
def test_no_item_waits_while_a_thread_is_free(seed):
    """Each item blocks its thread until all of its round have started."""
    queue, choose, count = WorkQueue(), random.Random(seed), 16

    def serve():
        while barrier := queue.get():
            barrier.wait()

    threads = [threading.Thread(target=serve, daemon=True) for _ in range(count)]
    for thread in threads:
        thread.start()
    for size in choose.choices(range(1, count + 1), k=200):
        barrier = threading.Barrier(size + 1, timeout=30)
        for _ in range(size):
            queue.put(barrier)
        barrier.wait()
    for _ in threads:
        queue.put(None)
    for thread in threads:
        thread.join(30)
    assert not any(thread.is_alive() for thread in threads)


def test_items_are_taken_in_order():
    queue = WorkQueue()
    for number in range(5):
        queue.put(number)
    assert [queue.get() for _ in range(5)] == [0, 1, 2, 3, 4]
