"""Sending mail, and the text of alerts."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from flowctl.authoring.exceptions import AirflowException
from flowctl.host.tasks import mail
from flowctl.operators.email import send_email
from flowctl.spec.jobs import MailJob
from flowctl.spec.records import RunInfo, TaskInfo
from tests.support.servers import free_port
from tests.support.site import environment
from tests.system.integrations.servers import HOST, PASSWORD, USER, Mailbox


def smtp(port, **more):
    values = {"host": HOST, "port": port, "starttls": False, **more}
    return environment({f"FLOWCTL__SMTP__SMTP_{k.upper()}": str(v) for k, v in values.items()})


def alert(to):
    run = RunInfo(dag_id="shop", run_id="a&b", run_type="manual", run_after=datetime.now(UTC))
    ti = TaskInfo(dag_id="shop", run_id="a&b", task_id="load", map_index=2, try_number=1)
    return MailJob(
        event="failure", to=to, run=run, ti=ti, reason="<b>no</b>", log_tail="x < 1\nend"
    )


def test_recipients_attachments_and_text_arrive_as_given(mailbox, tmp_path):
    files = {"résumé.csv": "a,é\r\n".encode(), "logo.png": bytes(range(256))}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with smtp(mailbox.port):
        send_email(
            '"Lee, Jo" <jo@example.com>; al@example.com',
            "Café\r\nBcc: thief@example.com",
            "<p>€</p>\n.\n",
            files=[str(tmp_path / name) for name in files],
            cc=["cy@example.com"],
            bcc="bo@example.com,",
        )
    [sent] = mailbox.about("Café")
    assert sent.recipients == [f"{name}@example.com" for name in ("jo", "al", "cy", "bo")]
    assert sent["Bcc"] is None and sent["Subject"] == "Café Bcc: thief@example.com"
    assert sent.html.splitlines() == ["<p>€</p>", "."]
    found = {part.get_filename(): part.get_payload(decode=True) for part in sent.iter_attachments()}
    assert found == files


@pytest.mark.parametrize(
    ("to", "options", "words"),
    [
        ("", {}, "no recipient"),
        ("a@example.com\nBcc: b@example.com", {}, "not an email address"),
        ("a@example.com", {"files": ["/no/such.csv"]}, "Cannot attach /no/such.csv"),
        ("nobody@example.com", {}, "No such user"),
        ("a@example.com", {"conn_id": "misspelt"}, "misspelt"),
    ],
)
def test_bad_input_sends_nothing(mailbox, to, options, words):
    with smtp(mailbox.port), pytest.raises(AirflowException, match=words):
        send_email(to, "refused", "", **options)
    assert not mailbox.about("refused")


def test_mail_is_never_sent_in_the_clear_or_to_an_untrusted_server(mailbox, tls, connect):
    with smtp(mailbox.port, starttls=True), pytest.raises(AirflowException, match="STARTTLS"):
        send_email("a@example.com", "clear", "")
    context, certificate = tls
    with closing(Mailbox(context)) as secure:
        connect(f"smtp://{USER}:{PASSWORD}@{HOST}:{secure.port}?from_email=me@b.c", "smtp_default")
        with pytest.raises(AirflowException, match="CERTIFICATE_VERIFY_FAILED"):
            send_email("a@example.com", "secure", "")
        with environment({"SSL_CERT_FILE": certificate}):
            send_email("a@example.com", "secure", "")
    assert [sent["From"] for sent in secure.mails] == ["me@b.c"]


def test_an_alert_holds_the_reason_the_log_and_a_link_as_text(mailbox):
    with smtp(mailbox.port):
        assert mail.run(alert(["ops@example.com", "nobody@example.com"])).error is None
    [sent] = mailbox.about("shop.load[2] failed")
    assert "&lt;b&gt;no&lt;/b&gt;" in sent.html and "x &lt; 1" in sent.html
    assert 'href="http://localhost:8080/dags/shop/runs/a%26b/tasks/load?map_index=2"' in sent.html


def test_an_alert_that_nobody_got_is_an_error_that_names_the_server():
    with smtp(port := free_port()):
        assert f"{HOST}:{port}" in mail.run(alert(["ops@example.com"])).error
