"""Apache's http, smtp, ssh and sftp providers."""

from airflow import DAG
from airflow.operators.http_operator import SimpleHttpOperator
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.sftp.operators.sftp import SFTPOperator
from airflow.providers.sftp.sensors.sftp import SFTPSensor
from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.providers.smtp.operators.smtp import EmailOperator
from airflow.providers.ssh.operators.ssh import SSHOperator

GET = {"http_conn_id": "web", "method": "GET", "response_filter": lambda r: r.json()["path"]}

with DAG("network", schedule=None, default_args={"poke_interval": 0.05}):
    SimpleHttpOperator(task_id="get", endpoint="plain", **GET)
    HttpOperator(task_id="get_deferred", endpoint="deferred", deferrable=True, **GET)
    HttpSensor(task_id="page", http_conn_id="web", endpoint="late-poked")
    HttpSensor(task_id="page_deferred", http_conn_id="web", endpoint="late-wait", deferrable=True)

    EmailOperator(
        task_id="mail",
        conn_id="mail",
        to="team@example.com",
        subject="Sent by {{ task.task_id }}",
        html_content="Hello",
        on_success_callback=SmtpNotifier(
            smtp_conn_id="mail",
            to="team@example.com",
            subject="Notice of {{ dag.dag_id }}",
            html_content="Done",
        ),
    )

    SSHOperator(task_id="command", ssh_conn_id="ssh", command="uptime {{ dag.dag_id }}")
    SSHOperator(task_id="skips", ssh_conn_id="ssh", command="false", skip_on_exit_code=3)
    SFTPOperator(
        task_id="put", ssh_conn_id="ssh", local_filepath=__file__, remote_filepath="/put.py"
    )
    SFTPSensor(task_id="file", sftp_conn_id="ssh", path="/put.py")
    SFTPSensor(task_id="file_deferred", sftp_conn_id="ssh", path="/later.txt", deferrable=True)
