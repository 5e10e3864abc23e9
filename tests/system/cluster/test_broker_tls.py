"""A broker's certificate and name are checked, which Celery does not do by itself."""

from contextlib import closing

import pytest
from kombu.exceptions import OperationalError

from flowctl.executors.celery import application
from tests.support import servers
from tests.support.site import environment


class RedisWithTls(servers.Redis):
    def prepare(self):
        self.certificate, self.key = self.folder / "certificate", self.folder / "key"
        made_for = "-subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
        request = f"req -x509 -newkey rsa:2048 -nodes -days 1 {made_for}".split()
        self.run("openssl", *request, "-keyout", self.key, "-out", self.certificate)

    def command(self):
        tls = f"--tls-port {self.port} --tls-cert-file {self.certificate} --tls-key-file {self.key}"
        return [*super().command(), "--port", "0", "--tls-auth-clients", "no", *tls.split()]


def connect(url, **variables):
    variables["FLOWCTL__CELERY__BROKER_URL"] = url
    with environment(variables), application().connection_for_write() as link:
        return link.ensure_connection(max_retries=0).connected


def test_only_a_trusted_certificate_for_the_right_name_is_accepted():
    with closing(RedisWithTls()) as broker:
        trust = {"SSL_CERT_FILE": str(broker.certificate)}
        assert connect(f"rediss://127.0.0.1:{broker.port}/0", **trust)
        with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
            connect(f"rediss://127.0.0.1:{broker.port}/0")
        with pytest.raises(OperationalError, match="mismatch"):
            connect(f"rediss://localhost:{broker.port}/0", **trust)
