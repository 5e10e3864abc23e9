"""A body that is over the limit is refused in a way that its sender can read."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.www.test_commands import announced


def test_a_client_that_sends_all_before_it_reads_gets_the_refusal(site):
    site.spawn("webserver", "-p", 0, "-w", 1)
    address, _ = announced(site)
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for path in "/auth/token", "/login":
        with closing(HTTPConnection(urlsplit(address).netloc)) as client:
            client.request("POST", path, b"x" * 13_000_000, form)
            assert client.getresponse().status == 413
