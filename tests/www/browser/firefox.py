"""Drives the installed Firefox through Marionette, the WebDriver server that is built into it.

Playwright needs a patched Firefox of its own.
"""

import contextlib
import itertools
import json
import shutil
import socket
import subprocess

from tests.support.waiting import wait_for

_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,  # it can reach only an address that is a number
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "nimbus.rollouts.enabled": False,
    "toolkit.telemetry.enabled": False,
}
_NOT_YET = {
    "no such element",
    "stale element reference",
    "element not interactable",
    "element click intercepted",
}


class NotYet(Exception):
    """The element is missing, or cannot be used at the moment."""


@contextlib.contextmanager
def firefox(profile):
    """A headless Firefox, with its profile in that empty folder."""
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    program = shutil.which("firefox-esr") or "firefox"
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    port_file = profile / "MarionetteActivePort"
    with subprocess.Popen(command) as process:
        try:
            port = wait_for(lambda: port_file.exists() and port_file.read_text())
            connection = socket.create_connection(("127.0.0.1", int(port)), timeout=120)
            with connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()


class Firefox:
    """Elements are named by CSS selectors, and each step waits until it can be done."""

    def __init__(self, stream):
        self._stream, self._numbers = stream, itertools.count()
        self._receive()  # its greeting
        self._call("NewSession")
        self._call("SetWindowRect", width=1280, height=800)

    def open(self, url):
        self._call("Navigate", url=url)

    def click(self, selector):
        self._once_able("ElementClick", selector)

    def type(self, selector, text):
        self._once_able("ElementSendKeys", selector, text=text)

    def expect(self, selector, text=""):
        self._once_able("GetElementText", selector, until=lambda shown: text in shown)

    def _once_able(self, command, selector, until=lambda _: True, **arguments):
        def attempt():
            with contextlib.suppress(NotYet):
                [element] = self._call("FindElement", using="css selector", value=selector).values()
                return until(self._call(command, id=element, **arguments))

        wait_for(attempt, explain=lambda: f"{selector} in {self._call('GetPageSource')}")

    def _call(self, command, **arguments):
        message = json.dumps([0, next(self._numbers), f"WebDriver:{command}", arguments]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        *_, error, result = self._receive()
        if error:
            raise (NotYet if error["error"] in _NOT_YET else RuntimeError)(error["message"])
        return result.get("value")

    def _receive(self):
        size = b""
        while (byte := self._stream.read(1)).isdigit():
            size += byte
        return json.loads(self._stream.read(int(size)))
