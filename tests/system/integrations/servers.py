"""HTTP, SMTP and SSH servers that run in threads of the test process, on loopback."""

import asyncio
import email
import email.policy
import json
import ssl
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlsplit

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.servers import free_port

HOST = "127.0.0.1"
USER, PASSWORD = "clerk", "correct-horse-battery"


def self_signed(folder):
    """A server's TLS context, and the certificate that a client must trust."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, folder / "certificate.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context, str(path)


class _Pages(BaseHTTPRequestHandler):
    def answer(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        self.server.visits[address.path] += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        seen = {"method": self.command, "path": address.path, "query": query, "body": body}
        seen["headers"] = {name.lower(): value for name, value in self.headers.items()}
        status, text = int(query.get("status", 200)), json.dumps(seen, ensure_ascii=False)
        if address.path.startswith("/late") and self.server.visits[address.path] < 3:
            status = 404
        if address.path == "/silent":
            self.server.closing.wait()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Location", query.get("to", "/"))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


class Web(ThreadingHTTPServer):
    """Echoes each request as JSON. `/late*` is a 404 twice, and `/silent` never answers."""

    def __init__(self, tls=None):
        super().__init__((HOST, 0), _Pages)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port, self.visits, self.closing = self.server_port, Counter(), threading.Event()
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Mailbox:
    """Refuses addresses that start with `nobody`. With `tls`, it wants STARTTLS and a login."""

    def __init__(self, tls=None, port=None):
        self.port, self.mails = port or free_port(), []
        secure = {"tls_context": tls, "auth_required": True, "authenticator": self.check}
        options = secure if tls else {}
        self.controller = Controller(self, HOST, self.port, ready_timeout=60, **options)
        self.controller.start()

    def check(self, server, session, envelope, mechanism, given):
        is_right = (given.login.decode(), given.password.decode()) == (USER, PASSWORD)
        return AuthResult(success=is_right, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients, mail.html = envelope.rcpt_tos, mail.get_body().get_content()
        self.mails.append(mail)
        return "250 OK"

    def about(self, words):
        return [mail for mail in self.mails if words in mail["Subject"]]

    def close(self):
        self.controller.stop()


class Ssh:
    """Serves `folder` over SFTP, and answers a command by repeating it."""

    def __init__(self, folder):
        self.folder, self.loop = folder, asyncio.new_event_loop()
        self.server = self.loop.run_until_complete(self.listen())
        self.port = self.server.get_port()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    async def listen(self):
        import asyncssh

        class Door(asyncssh.SSHServer):
            def password_auth_supported(self):
                return True

            def validate_password(self, username, password):
                return (username, password) == (USER, PASSWORD)

        def repeat(process):
            process.stdout.write(f"ran {process.command}\n")
            process.exit(3 if process.command == "false" else 0)

        return await asyncssh.listen(
            HOST,
            0,
            server_factory=Door,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            process_factory=repeat,
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(self.folder)),
        )

    def close(self):
        self.loop.call_soon_threadsafe(self.server.close)
        self.loop.call_soon_threadsafe(self.loop.stop)
