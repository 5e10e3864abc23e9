"""Port 465 means TLS from the first byte, with the server's certificate checked."""

import json
from contextlib import closing

import pytest
from aiosmtpd.controller import Controller

from flowctl.operators.email import send_email
from flowctl.operators.mail import smtp
from tests.support.servers import free_port
from tests.support.site import environment
from tests.system.integrations.servers import HOST, PASSWORD, USER, Mailbox, self_signed


class ImplicitTls(Mailbox):
    def __init__(self, tls, port):
        self.port, self.mails = port, []
        login = {"authenticator": self.check, "auth_require_tls": False}
        self.controller = Controller(self, HOST, port, ssl_context=tls, ready_timeout=60, **login)
        self.controller.start()

    async def handle_DATA(self, server, session, envelope):
        assert session.authenticated
        return await super().handle_DATA(server, session, envelope)


@pytest.mark.parametrize("given_by", ["settings", "connection"])
def test_the_port_alone_decides(given_by, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setattr(smtp, "_IMPLICIT_TLS_PORT", port)  # only root could listen on 465
    server = {"host": HOST, "port": port, "password": PASSWORD}
    if given_by == "settings":
        server["user"] = USER
        variables = {f"FLOWCTL__SMTP__SMTP_{k.upper()}": str(v) for k, v in server.items()}
    else:
        variables = {"AIRFLOW_CONN_SMTP_DEFAULT": json.dumps(server | {"login": USER})}
    context, certificate = self_signed(tmp_path)
    with closing(ImplicitTls(context, port)) as mailbox, environment(variables):
        with pytest.raises(smtp.ServerUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            send_email("a@y.invalid", "untrusted", "")
        with environment({"SSL_CERT_FILE": certificate}):
            send_email("a@y.invalid", "trusted", "")
    assert [mail["Subject"] for mail in mailbox.mails] == ["trusted"]
