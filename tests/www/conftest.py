import shutil
from contextlib import closing

import pytest

from benchmarks import history
from flowctl.models.database import Database
from flowctl.www.app import create_app
from tests.support.site import Site, environment, new_sqlite
from tests.www import dag_files
from tests.www.visiting import add_users, visitor


@pytest.fixture(scope="session")
def seeded_home(tmp_path_factory):
    """The benchmark's history at its smallest, and an application that serves it."""
    home = tmp_path_factory.mktemp("seeded")
    with environment({"FLOWCTL_HOME": str(home)}), closing(Database(new_sqlite(home))) as db:
        history.seed(db, 0.002)
        add_users(db)
        app = create_app(db)
    return home, app


@pytest.fixture
def app(seeded_home, home):
    """One application, which compiles its templates once, over each test's own copy of the data."""
    original, app = seeded_home
    shutil.copy(original / "flowctl.db", home)
    with closing(Database(f"sqlite:///{home}/flowctl.db")) as db:
        app.extensions["database"] = db
        yield app


@pytest.fixture
def store(app):
    return app.extensions["database"]


@pytest.fixture
def admin(app):
    return visitor(app, "admin")


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    """`flowctl standalone` over the DAGs of dag_files.py. `address` is where it serves."""
    with Site(tmp_path_factory.mktemp("running"), env=dag_files.ENVIRONMENT) as site:
        for name, text in dag_files.FILES.items():
            site.write_dag(name, text)
        add_users(site.db)
        site.spawn("standalone", "-p", 0)
        site.address = site.wait_for(lambda: site.output().partition("ready at ")[2].split())[0]
        with site.inside():
            site.app = create_app(site.db)
        yield site


@pytest.fixture
def live(running):
    with running.inside():
        yield running
