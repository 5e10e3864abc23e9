"""`python -m flowctl.host [--once] LINK [LOCK]`: a process that forks one child for each job."""

# ruff: noqa: E402
import gc

gc.disable()  # importing makes next to no garbage

from flowctl.posix import lone_fork

lone_fork.prepare()

import importlib
import socket
import sys
from contextlib import suppress

from flowctl import compat
from flowctl.host import task_logging
from flowctl.host.files import loading
from flowctl.host.process import Host
from flowctl.host.tasks import children, spawned
from flowctl.posix import own_memory
from flowctl.posix.wire import Wire
from flowctl.telemetry import switches

is_warm = "--once" not in sys.argv  # warming up costs more than it saves a single job
link, *private = (int(word) for word in sys.argv[1:] if word != "--once")
task_logging.set_up_logging()
loading.prepare()
if is_warm:
    compat.preload()
    for name in "flowctl.operators.decorators", "flowctl.authoring.definition.mapped":
        importlib.import_module(name)
spawned.stand_in_for_main()
children.watch()
if is_warm:
    importlib.import_module("flowctl.host.warming").warm()
    if switches.has_traces():
        with suppress(ImportError):  # a service refuses to start without the libraries
            importlib.import_module("flowctl.telemetry.traces").warm()
    gc.collect()
    own_memory.gather()
else:
    gc.freeze()
gc.enable()
del sys.argv[1:]
Host(Wire(socket.socket(fileno=link)), private).serve()
