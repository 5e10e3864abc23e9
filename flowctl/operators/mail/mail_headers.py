"""Writes a mail's headers so that whatever text they are given arrives as that text.

The `email` package decodes `=?utf-8?q?...?=` in a value that it is given, and would send the line
breaks that come out. So values are encoded here, and it is told to leave them alone.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from email import policy
from email.charset import Charset
from email.header import Header
from email.message import EmailMessage
from email.utils import formataddr, parseaddr, unquote
from urllib.parse import quote

from flowctl.authoring.exceptions import AirflowException

Addresses = str | Iterable[str] | None

POLICY = policy.default.clone(refold_source="none", utf8=True)

_ADDRESS_HEADERS = {"from", "sender", "to", "cc", "bcc", "reply-to", "disposition-notification-to"}
# A run of text up to a comma or a semicolon that is not inside quotes.
_ONE_ADDRESS = re.compile(r'(?:"[^"]*"|[^,;])+')
_NAMED = re.compile(r"(.*)<([^<>]*)>(?:\s*\([^()]*\))?")
_MAILBOX = re.compile(r'("[^"\\]+"|[^\s"(),:;<>@\[\]\\]+)(@([^\s"(),:;<>@\[\]\\]+|\[[\w.:]+\]))?')
_NAME = re.compile(r"[!-9;-~]+")
_TOO_LONG_FOR_A_LINE = re.compile(r"\S{900}")


def get_email_address_list(addresses: Addresses) -> list[str]:
    texts = [addresses] if isinstance(addresses, str) else addresses or ()
    found = (each.strip() for text in texts for each in _ONE_ADDRESS.findall(text))
    return list(filter(None, found))


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and "=?" not in text


def _split(address: str) -> tuple[str, str]:
    """The person's name, if it has one, and the mailbox."""
    name, box = "", address.strip()
    if named := _NAMED.fullmatch(box):
        name, box = unquote(named[1].strip()), named[2].strip()
    elif box.endswith(")"):  # the old form, `jo@example.com (Jo)`
        name, box = parseaddr(box)
    has_break = len(address.strip().splitlines()) > 1
    if has_break or "=?" in box or not (box.isprintable() and _MAILBOX.fullmatch(box)):
        raise AirflowException(f"{address!r} is not an email address.")
    return name, box


def mailbox(address: str) -> str:
    """The `jo@example.com` of `Jo <jo@example.com>`. Raises if it is not an address."""
    return _split(address)[1]


def _written_address(address: str) -> str:
    name, box = _split(address)
    if not name:
        return box
    if _is_plain(name):
        return formataddr((name, "")).removesuffix("<>") + f"<{box}>"
    return f"{Charset('utf-8').header_encode(name)} <{box}>"


def _written_text(name: str, text: str) -> str:
    text = " ".join(text.splitlines()).strip().encode(errors="replace").decode()
    plain = _is_plain(text) and not _TOO_LONG_FOR_A_LINE.search(text)
    return Header(text, "us-ascii" if plain else "utf-8", header_name=name).encode().lstrip()


def put(message: EmailMessage, name: str, value: object) -> None:
    """Set a header, in place of any of that name. Line breaks in its text become spaces."""
    if not _NAME.fullmatch(name):
        raise AirflowException(f"{name!r} is not the name of a mail header.")
    if name.lower() in _ADDRESS_HEADERS:
        addresses = value if isinstance(value, list | tuple) else str(value)
        if name.lower() in ("from", "sender") and str(value).count("@") == 1:
            addresses = [str(value)]  # its name may hold a bare comma
        else:
            addresses = get_email_address_list(addresses)
        written = ",\n ".join(map(_written_address, addresses))
    else:
        written = _written_text(name, str(value))
    del message[name]
    message.set_raw(name, written)


def name_attachment(part: EmailMessage, name: str) -> None:
    """A plain name is also its Content-ID, for the body to show as `<img src="cid:NAME">`."""
    del part["Content-Disposition"]
    if _is_plain(name) and not set(name) & set('"\\<>'):
        part.set_raw("Content-Disposition", f'attachment; filename="{name}"')
        part.set_raw("Content-ID", f"<{name}>")
    else:
        # Python's own reader would decode an encoded word, even here, unless it is in two parts.
        pieces = re.split(r"(?<==)(?=\?)", name)
        written = [quote(piece, safe="", errors="replace") for piece in pieces]
        written[0] = f"utf-8''{written[0]}"
        parameters = "".join(f";\n filename*{n}*={piece}" for n, piece in enumerate(written))
        part.set_raw("Content-Disposition", f"attachment{parameters}")
