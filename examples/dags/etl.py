"""Waits for a file of orders, prices them over HTTP, loads them with SQL and mails a report.

It runs offline. Until you define the connections `example_rates` (HTTP), `example_warehouse` (SQL)
and `example_mail` (SMTP), each task that needs one starts a small stand-in for it. The data and the
mail end up in `example_etl/` in flowctl's home folder.
"""

import csv
import json
import os
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import StreamRequestHandler, TCPServer

from airflow import settings
from airflow.exceptions import AirflowNotFoundException
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG, Connection, Param, task

from flowctl.operators.email import EmailOperator
from flowctl.operators.http import HttpOperator
from flowctl.operators.sql import SqlOperator

FOLDER = Path(settings.AIRFLOW_HOME, "example_etl")
ORDERS = FOLDER / "orders.csv"

LOAD = """
CREATE TABLE IF NOT EXISTS sales (
    run_id VARCHAR(250), shop VARCHAR(50), orders INTEGER, euros NUMERIC(12, 2)
);
DELETE FROM sales WHERE run_id = :run_id AND shop = :shop;  -- so that a retry adds nothing twice
INSERT INTO sales VALUES (:run_id, :shop, :orders, :euros);
"""
REPORT = """
<table>
{% for shop, orders, euros in ti.xcom_pull("summarise") %}
  <tr><td>{{ shop | e }}</td><td>{{ orders }} orders</td><td>{{ "%.2f" % euros }} EUR</td></tr>
{% endfor %}
</table>
"""


class Rates(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"EUR": 1.0, "GBP": 1.2, "USD": 0.9}')


class Mailbox(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 Ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 Go on\r\n")
                (FOLDER / "report.eml").write_bytes(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"221 Bye\r\n" if line.upper().startswith(b"QUIT") else b"250 OK\r\n")


def stand_in(conn_id, handler=None, **fields):
    """A `pre_execute` hook that supplies the connection, for this task alone, if it is missing."""

    def supply(context):
        try:
            Connection.get(conn_id)
        except AirflowNotFoundException:
            if handler:
                server = TCPServer(("127.0.0.1", 0), handler)
                threading.Thread(target=server.serve_forever, daemon=True).start()
                fields["host"], fields["port"] = server.server_address
            os.environ[f"FLOWCTL_CONN_{conn_id.upper()}"] = json.dumps(fields)

    return supply


WAREHOUSE = {
    "conn_id": "example_warehouse",
    "pre_execute": stand_in("example_warehouse", conn_type="sqlite", host=f"{FOLDER}/sales.db"),
}

with DAG(
    "example_etl",
    description="File, HTTP, a mapped transform, SQL, a branch and a mail",
    doc_md=__doc__,
    schedule="@daily",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=False,
    params={"report_above": Param(100, type="number", description="Euros worth a mail")},
    tags=["example"],
):

    @task
    def deliver_orders():
        """Plays the shops, which would upload this file."""
        FOLDER.mkdir(exist_ok=True)
        draft = ORDERS.with_suffix(".part")
        draft.write_text(
            "shop,currency,amount\nLeeds,GBP,40\nLeeds,GBP,10\nLyon,EUR,25\nReno,USD,50\n"
        )
        draft.rename(ORDERS)

    @task
    def split_by_shop():
        shops = {}
        with ORDERS.open(encoding="utf-8-sig", newline="") as file:
            for order in csv.DictReader(file):
                shops.setdefault(order["shop"], []).append(order)
        return list(shops.values())

    @task
    def convert(orders, rates, run_id):
        euros = sum(float(order["amount"]) * rates[order["currency"]] for order in orders)
        return {"run_id": run_id, "shop": orders[0]["shop"], "orders": len(orders), "euros": euros}

    @task.branch
    def decide(sales, params):
        return "report" if sum(row[2] for row in sales) > params["report_above"] else "stay_quiet"

    wait = FileSensor(task_id="wait_for_orders", filepath=str(ORDERS), poke_interval=1, timeout=60)
    rates = HttpOperator(
        task_id="fetch_rates",
        http_conn_id="example_rates",
        method="GET",
        endpoint="/rates",
        response_filter=lambda response: response.json(),
        pre_execute=stand_in("example_rates", Rates, conn_type="http"),
    )
    shops = split_by_shop()
    rows = convert.partial(rates=rates.output).expand(orders=shops)
    load = SqlOperator(task_id="load", sql=LOAD, parameters=rows, **WAREHOUSE)
    summary = SqlOperator(
        task_id="summarise",
        sql="SELECT shop, orders, euros FROM sales WHERE run_id = :run_id ORDER BY shop",
        parameters={"run_id": "{{ run_id }}"},
        **WAREHOUSE,
    )
    report = EmailOperator(
        task_id="report",
        conn_id="example_mail",
        to="sales@example.com",
        subject="Sales for {{ run_id }}",
        html_content=REPORT,
        files=[str(ORDERS)],
        pre_execute=stand_in("example_mail", Mailbox, extra={"disable_tls": True}),
    )

    deliver_orders()
    wait >> [shops, rates]
    load >> summary
    decide(summary.output) >> [report, EmptyOperator(task_id="stay_quiet")]
