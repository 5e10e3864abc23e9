"""Apache's postgres, mysql, sqlite, common-sql and redis providers."""

from airflow import DAG
from airflow.decorators import task
from airflow.hooks.base import BaseHook
from airflow.operators.mysql_operator import MySqlOperator
from airflow.operators.postgres_operator import PostgresOperator
from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer
from airflow.providers.common.sql.operators.sql import (
    SQLExecuteQueryOperator,
    SQLValueCheckOperator,
)
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.redis.hooks.redis import RedisHook
from airflow.providers.redis.sensors.redis_key import RedisKeySensor
from airflow.providers.sqlite.operators.sqlite import SqliteOperator

CREATE = "CREATE TABLE pets (id INTEGER, name VARCHAR(20))"
READ = "SELECT id, name FROM pets ORDER BY id"

with DAG("databases", schedule=None):
    made = {
        "postgres": PostgresOperator(task_id="postgres", postgres_conn_id="postgres", sql=CREATE),
        "mysql": MySqlOperator(task_id="mysql", mysql_conn_id="mysql", sql=CREATE),
        "sqlite": SqliteOperator(task_id="sqlite", sqlite_conn_id="sqlite", sql=CREATE),
    }

    @task
    def fill(conn_id):
        BaseHook.get_hook(conn_id).insert_rows("pets", [(1, "O'Malley"), (2, "Zoë")])

    filled = {}
    for name, create in made.items():
        count = {"conn_id": name, "sql": "SELECT count(*) FROM pets"}
        filled[name] = fill.override(task_id=f"fill_{name}")(name)
        create >> filled[name]
        filled[name] >> [
            SqlSensor(task_id=f"see_{name}", **count),
            SQLValueCheckOperator(task_id=f"check_{name}", pass_value=2, **count),
            SQLExecuteQueryOperator(task_id=f"read_{name}", conn_id=name, sql=READ),
        ]

    # With a page size it defers, and a trigger reads each page.
    paged = GenericTransfer(
        task_id="paged",
        source_conn_id="postgres",
        destination_conn_id="mysql",
        sql=READ,
        destination_table="copied",
        preoperator=CREATE.replace("pets", "copied"),
        page_size=1,
    )
    copied = READ.replace("pets", "copied")
    filled["postgres"] >> paged
    paged >> SQLExecuteQueryOperator(task_id="read_copied", conn_id="mysql", sql=copied)

    @task
    def set_key():
        RedisHook("redis").get_conn().set("done", 1)

    set_key()
    RedisKeySensor(task_id="see_key", redis_conn_id="redis", key="done", poke_interval=0.05)
