"""The DAGs that the tests with a live scheduler share."""

ENVIRONMENT = {"FLOWCTL_CONN_OUTSIDE": "http://me:secret-from-environment@example.com"}
MARKUP = "<img src=x onerror=alert(1)>"

FILES = {
    "journey": """
        import os, time
        from pathlib import Path
        from airflow.sdk import DAG, Param, task, task_group

        HOME = Path(os.environ["FLOWCTL_HOME"])

        with DAG("greeting", schedule=None, is_paused_upon_creation=True, params={
            "name": Param("world", type="string"),
            "times": Param(1, type="integer", maximum=5),
        }):
            @task
            def greet(params):
                print("Hello " * params["times"] + params["name"])
            greet()

        with DAG("fragile", schedule=None):
            @task
            def load(ti):
                print(f"this is try {ti.try_number}")
                if ti.try_number == 1:
                    raise ValueError("no rows today")
            @task
            def report():
                pass
            load() >> report()

        with DAG("chatty", schedule=None):
            @task
            def talk():
                for step in range(3):
                    print("".join(f"step {step} line {n}\\n" for n in range(200)), flush=True)
                    while not (HOME / f"go-{step}").exists():
                        time.sleep(0.02)
            talk()

        with DAG("shapes", schedule=None):
            @task
            def square(n):
                if n == 2:
                    raise ValueError("two is too many")
            @task_group
            def chain():
                steps = [task(task_id=f"link_{n}")(lambda: None)() for n in range(20)]
                for before, after in zip(steps, steps[1:]):
                    before >> after
            chain() >> square.expand(n=[0, 1, 2])
    """,
    "leaky": """
        import logging, subprocess, sys
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.sdk import DAG, Connection, Variable, task

        with DAG("leaky", schedule=None, params={"api_key": ""}):
            @task
            def leak(params, ti):
                stored = Connection.get("warehouse")
                found = [
                    stored.password, stored.extra_dejson["token"], Variable.get("api_token"),
                    Connection.get("outside").password, params["api_key"],
                ]
                for secret in found:
                    print("printed", secret)
                    logging.warning("logged %s", secret)
                    subprocess.run(["echo", "child", secret])
                    for part in "split " + secret[:9], secret[9:] + "\\n":
                        sys.stdout.write(part)
                        sys.stdout.flush()
                ti.xcom_push("found", found)
                raise RuntimeError("raised " + " ".join(found))
            leak()
            BashOperator(task_id="template", bash_command="echo {{ conn.warehouse.password }} {{ var.value.api_token }} {{ params.api_key }}")
    """,  # noqa: E501
    "markup": f"""
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.sdk import DAG, Asset, BaseOperatorLink, Label, Param, TaskGroup, task

        TEXT = '"><i></i>{MARKUP}'

        class Link(BaseOperatorLink):
            name = TEXT
            def __init__(self, name, url):
                self.name, self.url = name, url
            def get_link(self, operator, *, ti_key):
                return self.url

        class Linked(BashOperator):
            operator_extra_links = (Link("Bad", "javascript:alert(1)"), Link(TEXT, "https://example.com/job"))

        with DAG(
            "markup", schedule=None, description=TEXT, dag_display_name=TEXT, tags=[TEXT],
            doc_md=f"{{TEXT}} [a](javascript:alert(1)) [b](https://example.com/doc) ![c](https://example.com/c.png)",
            default_args={{"owner": "me"}}, owner_links={{"me": "javascript://example.com/%0aalert(1)"}},
            params={{TEXT: Param(TEXT, title=TEXT, description=TEXT, description_md=TEXT, examples=[TEXT])}},
        ):
            with TaskGroup("group", tooltip=TEXT):
                first = Linked(
                    task_id="linked", task_display_name=TEXT, bash_command="echo", env={{"A": TEXT}},
                    doc_md=TEXT, outlets=[Asset(name="table", uri="s3://bucket/table", extra={{"a": TEXT}})],
                )
            @task(map_index_template=TEXT)
            def shout(n, ti):
                print(TEXT, "::group::" + TEXT, sep="\\n")
                ti.xcom_push(TEXT, TEXT)
                raise ValueError(TEXT)
            first >> Label(TEXT) >> shout.expand(n=[1])
    """,  # noqa: E501
    "broken": f"""
        from airflow.sdk import DAG

        raise ValueError("{MARKUP}")
    """,
}
