"""Sending mail from a task."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from flowctl.authoring.definition.base_operator import BaseOperator
from flowctl.authoring.runtime.context import Context
from flowctl.config import settings

if TYPE_CHECKING:
    from flowctl.operators.mail.mail_headers import Addresses

_SMTP = "flowctl.operators.mail.smtp.send_email_smtp"


def send_email(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    dryrun: bool = False,
    cc: Addresses = None,
    bcc: Addresses = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
    from_email: str | None = None,
    **kwargs: Any,
) -> None:
    """Send through `[email] email_backend`, or SMTP when none is set."""
    from flowctl.operators.mail.mail_headers import get_email_address_list

    config = settings.current()
    backend = pkgutil.resolve_name(config.get("email", "email_backend") or _SMTP)
    backend(
        ", ".join(get_email_address_list(to)),
        subject,
        html_content,
        files=files,
        dryrun=dryrun,
        cc=cc,
        bcc=bcc,
        mime_subtype=mime_subtype,
        mime_charset=mime_charset,
        conn_id=conn_id or config.get("email", "email_conn_id"),
        from_email=from_email or config.get("email", "from_email") or None,
        custom_headers=custom_headers,
        **kwargs,
    )


class EmailOperator(BaseOperator):
    """Sends an HTML mail, with `files` attached."""

    template_fields: Sequence[str] = (
        "to",
        "cc",
        "bcc",
        "from_email",
        "subject",
        "html_content",
        "files",
    )
    template_fields_renderers = {"html_content": "html"}
    template_ext: Sequence[str] = (".html",)
    ui_color = "#e6faf9"

    def __init__(
        self,
        *,
        to: Addresses,
        subject: str,
        html_content: str,
        files: Iterable[str] | None = None,
        cc: Addresses = None,
        bcc: Addresses = None,
        from_email: str | None = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        conn_id: str | None = None,
        custom_headers: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.to = to
        self.subject = subject
        self.html_content = html_content
        self.files = files or []
        self.cc = cc
        self.bcc = bcc
        self.from_email = from_email
        self.mime_subtype = mime_subtype
        self.mime_charset = mime_charset
        self.conn_id = conn_id
        self.custom_headers = custom_headers

    def execute(self, context: Context) -> None:
        send_email(
            self.to,
            self.subject,
            self.html_content,
            files=self.files,
            cc=self.cc,
            bcc=self.bcc,
            from_email=self.from_email,
            mime_subtype=self.mime_subtype,
            mime_charset=self.mime_charset,
            conn_id=self.conn_id,
            custom_headers=self.custom_headers,
        )
        self.log.info("Sent %r to %s.", self.subject, self.to)
