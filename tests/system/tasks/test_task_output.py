"""A task's streams, threads, workers and exit handlers behave as a plain Python program's do."""

import pytest

from tests.support.site import Site

HELPER = """
    from airflow.models import Variable

    def greet(name):
        return f"{Variable.get('greeting', 'default')} {name}"
"""

STREAMS = """
    import contextlib, io, logging, os, signal, subprocess, sys
    from airflow.sdk import DAG, task
    from airflow.providers.standard.hooks.subprocess import SubprocessHook

    with DAG("streams"):
        @task
        def captured():
            with contextlib.redirect_stdout(io.StringIO()) as out:
                with contextlib.redirect_stderr(io.StringIO()) as err:
                    print("data")
                    logging.getLogger("mine").warning("a record")
                    SubprocessHook().run_command(["echo", "a command"])
            return [out.getvalue(), err.getvalue()]

        @task
        def non_blocking():
            subprocess.run([sys.executable, "-c", "import os; os.set_blocking(1, False)"])
            print(("~" * 99_999 + "\\n") * 20)

        @task
        def ticking():
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
            print(("~" * 99_999 + "\\n") * 20)

        @task
        def plain():
            sys.stdout.reconfigure(line_buffering=True)
            sys.stdout.buffer.write(b"bytes\\n")
            out = sys.stdout
            return [out.fileno(), out.name, out.mode, out.encoding, out is sys.__stdout__]

        @task
        def replaced():
            sys.stdout.close()
            sys.stdout = io.StringIO()
            logging.warning("still logged")
            raise ValueError("still traced")

        @task
        def own_stream():
            global kept
            kept = open(1, "w", closefd=False)
            kept.write("never flushed")

        captured(), non_blocking(), ticking(), plain(), replaced(), own_stream()
"""

UNTIDY = """
    import io, signal, sys
    from airflow.sdk import DAG, task

    with DAG("untidy"):
        @task
        def ticks():
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)

        @task
        def rewraps():
            sys.stdout = io.TextIOWrapper(sys.stdout.buffer)
            print("said by rewraps")

        @task
        def detaches():
            sys.stdout = io.TextIOWrapper(sys.stdout.detach())
            print("said by detaches")

        @task
        def closes():
            print("said by closes")
            sys.stdout.close()

        @task
        def last():
            print("timer", signal.getitimer(signal.ITIMER_REAL))

        ticks() >> rewraps() >> detaches() >> closes() >> last()
"""

EXITS = """
    import atexit, gzip, logging, logging.handlers, multiprocessing, os, tempfile, threading
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from pathlib import Path
    from airflow.sdk import DAG, Variable, task
    import helper

    HOME = Path(os.environ["FLOWCTL_HOME"])
    KEPT = []
    atexit.register(print, "top-level handler")

    def double(number):
        logging.info("a worker's record")
        return number * 2

    def after_main():
        threading.main_thread().join()
        (HOME / "thread").write_text("thread")
        print("thread's last words")

    def called_back(context):
        with ThreadPoolExecutor() as pool:
            found = pool.submit(os.path.isdir, KEPT[0].name).result()
        atexit.register(Variable.set, "called_back", f"{found} {KEPT[0].name}")

    def slowly(name):
        threading.Event().wait(0.2)  # long enough for a task that does not wait to miss it
        (HOME / name).write_text(name)

    with DAG("tried"):
        @task
        def begins():
            threading.Thread(target=slowly, args=["one"]).start()
            ThreadPoolExecutor().submit(slowly, "two")
            atexit.register(slowly, "three")

        @task
        def sees():
            print("found", *[(HOME / name).read_text() for name in ("one", "two", "three")])

        begins() >> sees()

    with DAG("exits"):
        @task
        def leaves():
            threading.Thread(target=after_main).start()
            atexit.register((HOME / "handler").write_text, "handler")
            KEPT.extend([open(HOME / "file", "w"), gzip.open(HOME / "packed", "wt")])
            KEPT[0].write("file"), KEPT[1].write("packed")
            KEPT.append(ThreadPoolExecutor(1))
            KEPT[-1].submit((HOME / "executor").write_text, "executor")
            held = logging.handlers.MemoryHandler(99, target=logging.FileHandler(HOME / "logged"))
            logging.getLogger("held").addHandler(held)
            logging.getLogger("held").info("logged")
            KEPT.append(tempfile.TemporaryDirectory())
            return KEPT[-1].name

        @task
        def reads(folder):
            names = "thread", "handler", "file", "executor", "logged"
            texts = [(HOME / name).read_text().strip() for name in names]
            return [*texts, gzip.open(HOME / "packed", "rt").read(), os.path.exists(folder)]

        @task(on_success_callback=called_back)
        def with_callback():
            KEPT.append(tempfile.TemporaryDirectory())
            ThreadPoolExecutor().submit(int)

        @task
        def workers(method):
            Variable.set("greeting", "hello")
            with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                return [pool.submit(double, 4).result(), pool.submit(helper.greet, method).result()]

        reads(leaves()), with_callback(), workers.expand(method=["spawn", "forkserver", "fork"])
"""

STUCK = """
    import atexit, re, threading
    from airflow.sdk import DAG, Variable, task

    with DAG("stuck"):
        @task(on_success_callback=lambda context: Variable.set("told", "yes"))
        def thread():
            threading.Thread(target=threading.Event().wait).start()
            return "kept"

        @task
        def in_c():
            atexit.register(re.match, "(a+)+b", "a" * 99)
            return "kept"

        thread(), in_c()
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("output"), core__killed_task_cleanup_time=60) as site:
        for name, text in {"helper": HELPER, "streams": STREAMS, "exits": EXITS}.items():
            site.write_dag(name, text)
        site.start_scheduler()
        for dag_id in "streams", "exits":
            site.finished(dag_id, site.trigger(dag_id))
        yield site


def variable(site, key):
    return site.wait_for(lambda: site.cli("variables", "get", key, check=False).stdout.strip())


def test_a_redirection_captures_no_log_record(live):
    assert live.xcom("streams", "captured") == ["data\n", ""]
    log = live.log("streams", "captured")
    assert "WARNING - a record" in log and "a command" in log


@pytest.mark.parametrize("task", ["non_blocking", "ticking"])
def test_a_write_that_is_cut_short_is_finished(live, task):
    assert live.log("streams", task).count("~") == 20 * 99_999


def test_stdout_is_a_plain_stream(live):
    assert live.xcom("streams", "plain") == [1, "<stdout>", "w", "utf-8", True]
    assert "bytes\n" in live.log("streams", "plain")


def test_the_log_outlives_stdout(live):
    log = live.log("streams", "replaced")
    assert "still logged" in log and 'raise ValueError("still traced")' in log


def test_what_a_task_leaves_is_finished_before_the_next_starts(live):
    expected = ["thread", "handler", "file", "executor", "logged", "packed", False]
    assert live.xcom("exits", "reads") == expected
    log = live.log("exits", "leaves")
    assert log.index("thread's last words") < log.index("top-level handler")
    assert log.count("top-level handler") == 1


def test_a_callback_can_still_use_threads_and_temporary_folders(live):
    assert variable(live, "called_back").startswith("True ")


@pytest.mark.parametrize(("index", "method"), list(enumerate(["spawn", "forkserver", "fork"])))
def test_workers_run_functions_of_the_dag_file_and_its_helpers(live, index, method):
    assert live.xcom("exits", f"workers[{index}]") == [8, f"hello {method}"]
    assert "a worker's record" in live.log("exits", f"workers[{index}]")


def test_an_exit_is_cut_short_and_the_result_stands(tmp_path):
    with Site(tmp_path, core__killed_task_cleanup_time=0.2) as site:
        site.write_dag("stuck", STUCK)
        site.start_scheduler()
        assert site.finished("stuck", site.trigger("stuck")).state == "success"
        for task in "thread", "in_c":
            assert site.xcom("stuck", task) == "kept"
            assert "cut short" in site.log("stuck", task)
        assert variable(site, "told") == "yes"
        assert "ended as success" in site.cli("tasks", "test", "stuck", "thread").stdout


def test_a_trials_next_task_waits_too(live):
    assert "found one two three" in live.cli("dags", "test", "tried").stdout


def test_a_trial_runs_workers_and_handlers_too(live):
    said = live.cli("tasks", "test", "exits", "workers", "--map-index", 0).stdout
    assert said.index("a worker's record") < said.index("top-level handler")
    assert "ended as success" in said


def test_a_stream_of_the_tasks_own_is_flushed(live):
    assert "never flushed" in live.log("streams", "own_stream")


def test_a_trials_task_leaves_no_timer_or_stream_to_the_next(tmp_path):
    with Site(tmp_path) as site:
        site.write_dag("untidy", UNTIDY)
        said = site.cli("dags", "test", "untidy").stdout
    assert "timer (0.0, 0.0)" in said
    assert [said.count(f"said by {name}") for name in ("rewraps", "detaches", "closes")] == [1] * 3
