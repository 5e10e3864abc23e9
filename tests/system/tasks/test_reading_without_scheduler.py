"""With no scheduler, commands read again the files that a scheduler would."""

from tests.support.site import Site

FACTORY = """
    import os
    from airflow.sdk import DAG

    for name in os.listdir(os.environ["FLOWCTL_HOME"] + "/configs"):
        globals()[name] = DAG(name)
"""


def test_a_factory_that_lists_a_folder_is_read_again_once_its_interval_has_passed(tmp_path):
    with Site(tmp_path, dag_processor__min_file_process_interval=3600) as site:

        def listed():
            return [row["dag_id"] for row in site.json("dags", "list")]

        site.write_dag("factory", FACTORY)
        site.write("configs/first", "")
        assert listed() == ["first"]
        site.write("configs/second", "")
        site.env["FLOWCTL__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL"] = "0"
        assert listed() == ["first", "second"]
        site.write("configs/third", "")
        site.cli("dags", "trigger", "third")
