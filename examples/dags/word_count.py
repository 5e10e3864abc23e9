"""TaskFlow and dynamic mapping: one task for each line of a text, then a total."""

from collections import Counter
from datetime import datetime

from airflow.sdk import Param, dag, task

TEXT = "a task waits for a slot\na run waits for a task\na reader waits for nothing"


@dag(
    "example_word_count",
    description="A task for each line of a text, then a total",
    doc_md=__doc__,
    schedule="@hourly",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    is_paused_upon_creation=False,
    params={
        "text": Param(TEXT, type="string", minLength=1, description="What to count"),
        "top": Param(3, type="integer", minimum=1, description="How many words to report"),
    },
    tags=["example"],
)
def word_count():
    @task
    def split(params):
        return params["text"].splitlines()

    @task
    def count(line):
        return dict(Counter(line.lower().split()))

    @task
    def total(counts, params):
        return dict(sum(map(Counter, counts), Counter()).most_common(params["top"]))

    total(count.expand(line=split()))


word_count()
