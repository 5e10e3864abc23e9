"""A file that held a DAG is still read when it no longer looks like a DAG file."""

from tests.support.site import Site

DAG = "from {} import DAG\nwith DAG('sales'): pass\n"


def test_a_running_scheduler_shows_the_error_of_each_misspelling(tmp_path):
    with Site(tmp_path) as site:
        site.write_dag("sales", DAG.format("flowctl"))
        site.start_scheduler()
        site.dag("sales")
        for name in "flowclt", "folwctl":
            site.write_dag("sales", DAG.format(name))
            error = f"No module named {name!r}"
            site.wait_for(lambda error=error: error in site.import_errors().get("sales.py", ""))
        site.write_dag("sales", DAG.format("flowctl"))
        site.wait_for(lambda: not site.import_errors())
        assert site.dag("sales").path == "sales.py"
