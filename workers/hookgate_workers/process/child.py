"""One worker process, from its start to its exit. The supervisor runs this module."""

import atexit
import faulthandler
import gc
import os
import signal
import sys
import threading
from typing import NoReturn

if __name__ == "__main__":
    gc.disable()  # until `main`

import msgspec

from hookgate.config.loading import load_config
from hookgate.errors import HookgateError
from hookgate.process.startup import flush_files, resume_collecting
from hookgate.store.store import Store
from hookgate.telemetry.logs import configure_logging, keep_one_format, log
from hookgate.telemetry.streams import output_closes
from hookgate_workers.execution.project import Project
from hookgate_workers.execution.tracking import track_attempts
from hookgate_workers.process.forks import protect_exit_codes, reset_signals_in_forks
from hookgate_workers.rq.protocol import Assignment
from hookgate_workers.rq.worker import HookgateWorker

_EXIT_WITHIN = 15  # seconds


def main(assignment: Assignment) -> NoReturn:
    atexit.register(flush_files)  # first, so that it runs after all other such functions
    resume_collecting()
    os.set_inheritable(assignment.pipe, False)
    faulthandler.enable()
    configure_logging()
    reset_signals_in_forks()
    protect_exit_codes()
    track_attempts()
    threading.Thread(target=_watch_output, args=[os.getppid()], name="output", daemon=True).start()
    try:
        config = load_config()
        store = Store(config)
        finished = HookgateWorker(assignment, Project(config, store), store).work()
    except HookgateError as error:
        problem, _, details = str(error).partition("\n")
        log.error("the worker cannot start", error=problem, traceback=details)
        sys.exit(1)
    except Exception:
        log.exception("the worker failed")
        sys.exit(1)
    if not finished:
        os._exit(1)
    # For a thread that never ends.
    faulthandler.dump_traceback_later(_EXIT_WITHIN, exit=True, file=2)
    sys.exit(0)


def _watch_output(supervisor: int) -> None:
    while not output_closes(within=1):
        keep_one_format()  # a module that a handler imports late may set logging up
    print("hookgate: standard output is closed, so the worker is stopping", file=sys.stderr)
    if os.getppid() == supervisor:  # a new process would have the same output
        os.kill(supervisor, signal.SIGTERM)


if __name__ == "__main__":
    main(msgspec.json.decode(sys.argv[1], type=Assignment))
