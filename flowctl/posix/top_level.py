"""The signals by which a runner stops a DAG file's top level, and what each means."""

import signal

from flowctl.config import settings

TOO_SLOW, TOO_BIG = signal.SIGXCPU, signal.SIGUSR2


def over_limit(number: int) -> str:
    if number == TOO_SLOW:
        seconds = settings.current().seconds("core", "dagbag_import_timeout")
        return f"the top level was still running after {seconds:g} s ([core] dagbag_import_timeout)"
    size = settings.current().integer("core", "dagbag_import_memory_mb")
    return f"the top level took more than {size:,} MB of memory ([core] dagbag_import_memory_mb)"
