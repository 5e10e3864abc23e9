"""Text in a mail's headers arrives as that text, and adds no header."""

import email
import email.policy
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowctl.authoring.exceptions import AirflowException
from flowctl.operators.email import send_email
from flowctl.operators.mail import smtp
from tests.system.integrations.servers import Mailbox
from tests.system.integrations.test_mail import smtp as mail_settings

TRICK = "=?utf-8?q?x=0D=0AReply-To:_c@y.invalid?="


@pytest.fixture(scope="module")
def mailbox():
    with closing(Mailbox()) as server, mail_settings(server.port):
        yield server


@pytest.mark.parametrize("text", [TRICK, f"é {TRICK} {'long ' * 20}end", "Zoë", 'a "b" c'])
def test_every_field_arrives_as_given(mailbox, tmp_path, text):
    (tmp_path / text).write_text("x")
    send_email(
        f"{text} <to@y.invalid>",
        text,
        "",
        files=[str(tmp_path / text)],
        cc=[f"{text} <cc@y.invalid>"],
        from_email=f"{text} <from@y.invalid>",
        custom_headers={"X-Note": text, "Sender": f"{text} <from@y.invalid>"},
    )
    sent = mailbox.mails.pop()
    assert not [part for part in sent.walk() if "Reply-To" in part]
    assert sent.recipients == ["to@y.invalid", "cc@y.invalid"]
    assert [sent["Subject"], sent["X-Note"]] == [text, text]
    names = [sent[name].addresses[0].display_name for name in ("To", "Cc", "From", "Sender")]
    assert names == [text] * 4
    assert [part.get_filename() for part in sent.iter_attachments()] == [text]


@pytest.mark.parametrize(
    "options",
    [
        {"cc": TRICK},
        {"bcc": f"<{TRICK}@y.invalid>"},
        {"from_email": "a@y.invalid\nReply-To: c@y.invalid"},
        {"custom_headers": {"Reply-To": TRICK}},
        {"custom_headers": {"Reply-To: c@y.invalid\nX": "1"}},
        {"mime_subtype": "mixed\nReply-To: c@y.invalid"},
    ],
)
def test_what_cannot_be_text_is_refused(mailbox, options):
    with pytest.raises(AirflowException, match="is not"):
        send_email("to@y.invalid", "s", "", **options)
    assert not mailbox.mails


@given(st.lists(st.sampled_from([TRICK, "é", " ", "a", "=?", "?=", "\0", "\t", "x" * 500, "; "])))
def test_any_subject_comes_back(pieces):
    subject = f"<{''.join(pieces)}>"
    message, _ = smtp.build_mime_message("a@y.invalid", "b@y.invalid", subject, "")
    assert max(map(len, message.as_bytes().splitlines())) < 999
    assert (
        email.message_from_bytes(message.as_bytes(), policy=email.policy.default)["Subject"]
        == subject
    )


def test_port_465_means_tls():
    with mail_settings(465):
        assert smtp.server(None).use_ssl
    with mail_settings(587):
        assert not smtp.server(None).use_ssl
