"""Kinds of top level. Each sets `VALUE`, or a function `value` that its tasks call."""

# What they import, by path in the home folder.
FILES = {
    "steady.txt": "old",
    "steady.json": '{"a": [1, 2]}',
    "steady.yaml": "a: [1, 2024-01-01]",
    "steady.xml": "<a/>",
    "dags/clocked.py": "import time\nVALUE = time.time()",
    "dags/wrapped.py": "import functools, time\nVALUE = functools.partial(time.time)()",
    "dags/aliases.py": "from time import time as clock\nimport os as system\nSTEADY = 7",
    "dags/tools/__init__.py": "from .names import *",
    "dags/tools/names.py": "from os import getpid\ndef double(n):\n    return 2 * n",
    "dags/tools/time.py": "import os\nPID = next(iter(os.getpid, 0))",
    "dags/tools/relative.py": "from .time import PID",
    "plugins/dated.py": """
        import time
        from airflow.models import BaseOperator
        from airflow.plugins_manager import AirflowPlugin

        class Dated(BaseOperator):
            loaded = next(iter(time.time, 0))

        class Plugin(AirflowPlugin):
            name, operators = "dated", [Dated]
    """,
}

# Each gives another value in each attempt.
VARYING = {
    "now": "from datetime import datetime; VALUE = datetime.now()",
    "aliased_clock": "from time import time as t; VALUE = t()",
    "pendulum_now": "import pendulum; VALUE = pendulum.now()",
    "today_and_now": "import pendulum; VALUE = pendulum.today().diff().end",
    "airflow_utcnow": "from airflow.utils.timezone import utcnow as u; VALUE = u()",
    "uuid": "import uuid; VALUE = uuid.uuid4()",
    "random": "from random import choice; VALUE = choice(range(10**12))",
    "own_generator": "import random; R = random.Random(); value = lambda: R.random()",
    "compiled_class": "import _random; R = _random.Random(); value = lambda: R.random()",
    "tempfile": "import tempfile; VALUE = tempfile.mkdtemp(dir=HOME)",
    "device": "VALUE = open('/dev/urandom', 'rb').read(8)",
    "proc": "VALUE = open('/proc/self/stat').read()",
    "subprocess": "import subprocess; VALUE = subprocess.check_output('echo $$', shell=True)",
    "partial": "import functools, time; VALUE = functools.partial(time.time)()",
    "map": "VALUE = list(map(os.urandom, [8]))",
    "sorted": "VALUE = sorted([8] * 2 + list(range(9, 40)), key=os.urandom)",
    "operator_call": "import operator; VALUE = next(map(operator.call, [os.getpid]))",
    "methodcaller": (
        "import operator, datetime as d; VALUE = operator.methodcaller('now')(d.datetime)"
    ),
    "iter": "VALUE = next(iter(os.getpid, 0))",
    "defaultdict": "import collections; VALUE = collections.defaultdict(os.getpid)[0]",
    "lru_cache": "import functools; VALUE = functools.lru_cache(os.getpid)()",
    "slot": "class A:\n    __len__ = staticmethod(os.getpid)\nVALUE = len(A())",
    "instances_method": "import datetime as d; VALUE = next(iter(d.datetime(2024, 1, 1).now, 0))",
    "getattr": "import datetime as d; VALUE = next(iter(getattr(d.datetime, 'n' + 'ow'), 0))",
    "importlib": "import importlib; VALUE = next(iter(importlib.import_module('os').getpid, 0))",
    "dunder_import": "VALUE = next(iter(__import__('os').getpid, 0))",
    "sys_modules": "import sys; VALUE = next(iter(sys.modules['os'].getpid, 0))",
    "module_dict": "VALUE = next(iter(os.__dict__['getpid'], 0))",
    "class_dict": "from datetime import datetime as d; VALUE = d.__dict__['now'](d)",
    "globals": "VALUE = next(iter(globals()['os'].getpid, 0))",
    "function_globals": "VALUE = next(iter((lambda: 0).__globals__['os'].getpid, 0))",
    "eval": "VALUE = eval('next(iter(os.getpid, 0))')",
    "import_string": (
        "from airflow.utils.module_loading import import_string\n"
        "VALUE = next(iter(import_string('os.getpid'), 0))"
    ),
    "module_as_value": "VALUE = (lambda m: next(iter(m.getpid, 0)))(os)",
    "either_module": "import json; VALUE = next(iter((json if not HOME else os).getpid, 0))",
    "deleted": "from os import getpid as p; VALUE = next(iter(p, 0)); del p",
    "rebound": "from os import getpid as VALUE; VALUE = next(iter(VALUE, 0))",
    "star": "from time import *; VALUE = next(iter(time_ns, 0))",
    "local_import": (
        "def f():\n    from os import getpid\n    return next(iter(getpid, 0))\nVALUE = f()"
    ),
    "closure": (
        "def f():\n    import os as o\n    return lambda: next(iter(o.getpid, 0))\nVALUE = f()()"
    ),
    "class_import": "class A:\n    from os import getpid\nVALUE = next(iter(A.getpid, 0))",
    "default_argument": "def f(p=os.getpid):\n    return next(iter(p, 0))\nVALUE = f()",
    "decorator": "def d(f):\n    return next(iter(os.getpid, 0))\n@d\ndef VALUE(): pass",
    "dataclass": (
        "import dataclasses as d\n@d.dataclass\nclass A:\n"
        "    n: int = d.field(default_factory=os.getpid)\nVALUE = A().n"
    ),
    "helper": "from clocked import VALUE",
    "helpers_wrapper": "from wrapped import VALUE",
    "helpers_alias": "from aliases import clock; VALUE = next(iter(clock, 0))",
    "helpers_module": "import aliases; VALUE = next(iter(aliases.system.getpid, 0))",
    "helpers_star": "import tools; VALUE = next(iter(tools.getpid, 0))",
    "relative_import": "from tools.relative import PID as VALUE",
    "plugin": "from airflow.operators.dated import Dated; VALUE = Dated.loaded",
    "macros": "from airflow import macros; VALUE = next(iter(macros.time.time, 0))",
    "third_party": "import psutil; VALUE = psutil.Process().pid",
    "environment": "os.environ['AT'] = str(os.getpid()); value = lambda: os.environ['AT']",
    # It names the process's own socket.
    "whole_environment": "import zlib; VALUE = zlib.crc32(str({**os.environ}).encode())",
    "profiler": "import sys; sys.setprofile(None); VALUE = os.getpid()",
    "log_handler": (
        "import io, logging; out = io.StringIO(); h = logging.StreamHandler(out)\n"
        "h.setFormatter(logging.Formatter('%(process)d')); log = logging.getLogger('mine')\n"
        "log.addHandler(h); log.error(''); VALUE = out.getvalue()"
    ),
    "numpy_clock": "import numpy as np; VALUE = np.random.default_rng().random()",
    "numpy_draw": "from numpy.random import rand; VALUE = rand()",
    "pandas_now": "from pandas import Timestamp as T; VALUE = T('n' + 'ow')",
}

# These give one value here, but only because each attempt runs them, or because nothing changed.
UNKNOWN = {
    "seed": "import random; random.seed(42); value = lambda: random.random()",
    "seed_by_map": (
        "from random import seed, random as r; list(map(seed, [4])); value = lambda: r()"
    ),
    "numpy_seed": "from numpy.random import seed, rand; seed(42); value = lambda: rand()",
    "numpy_seed_by_getattr": (
        "import numpy; getattr(getattr(numpy, 'ran' + 'dom'), 'seed')(42)\n"
        "value = lambda: numpy.random.rand()"
    ),
    "cython_reads": (
        "from lxml.etree import parse; VALUE = parse(HOME + '/steady.xml').getroot().tag"
    ),
    "today": "import datetime; VALUE = datetime.date.today().year > 2000",
    "strftime": "import time; VALUE = len(time.strftime('%Y'))",
    "zone_file": (
        "import dateutil.tz, tzdata; dateutil.tz.tzfile(tzdata.__file__[:-11] + 'zoneinfo/UTC')"
    ),
    "exists": "VALUE = os.path.exists('/nowhere')",
    "glob": "import pathlib; VALUE = list(pathlib.Path(HOME).glob('*.x'))",
    "database": "import sqlite3; sqlite3.connect(':memory:').close()",
    "left_open": "F = open(HOME + '/steady.txt'); value = lambda: F.read()",
    "writes": "open(HOME + '/written', 'a').close()",
    "system": "VALUE = os.system('true')",
    "spawn": "os.posix_spawnp('true', ['true'], {})",
    "dagbag": "from airflow.models import DagBag; VALUE = DagBag(HOME + '/plugins').dags",
    "chdir": "os.chdir('/'); value = lambda: os.getcwd()",
    "locale": "import locale; VALUE = locale.setlocale(locale.LC_ALL, 'C')",
    "thread": (
        "import threading; T = threading.Thread(target=threading.Event().wait, daemon=True)\n"
        "T.start(); value = lambda: T.is_alive()"
    ),
    "timer": "import signal; signal.alarm(999); value = lambda: signal.alarm(0) > 0",
    "atexit": "import atexit; atexit.register(int)",
    "connection": (
        "from airflow.hooks.base import BaseHook\n"
        "try:\n    BaseHook.get_connection('none')\nexcept Exception:\n    pass"
    ),
}

SHARED = {
    "plain": "import json, re, datetime; VALUE = json.dumps(datetime.datetime(2024, 1, 1).year)",
    "unused_imports": "import time, random, uuid, subprocess, psutil, requests; from os import *",
    "unused_numpy": "import numpy, pandas as pd\ndef f(frame: pd.DataFrame): return numpy.e",
    "unseeded": "import random; value = lambda: random.random()",
    "unseeded_numpy": "import numpy.random; value = lambda: numpy.random.rand()",
    "used_by_tasks": "import time; value = lambda: time.time()",
    "days_ago": "from airflow.utils.dates import days_ago; VALUE = days_ago(2).hour",
    "today": "import pendulum; VALUE = pendulum.today('UTC').add(days=-1).hour",
    "yesterday": "from pendulum import yesterday; VALUE = yesterday().hour",
    "paths": "import pathlib; VALUE = pathlib.Path(__file__).resolve().parent / 'x'",
    "sys_path": "import sys; sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))",
    "odd_sys_path": "import sys; sys.path.append(os.getenv('UNSET')); import aliases",
    "zones": (
        "import pendulum, zoneinfo, dateutil.tz, datetime as d\n"
        "VALUE = pendulum.datetime(2024, 1, 1, tz='Asia/Tokyo').add(days=1), pendulum.duration(1)\n"
        "VALUE += d.datetime(2024, 1, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Oslo')).timestamp(),\n"
        "VALUE += dateutil.tz.gettz('Europe/Berlin'), pendulum.parse('2024-01-01')"
    ),
    "dates": "from datetime import *; VALUE = datetime.strptime('2024', '%Y').strftime('%y')",
    "logging": (
        "import logging, warnings; logging.basicConfig(level=logging.INFO)\n"
        "log = logging.getLogger(__name__); log.setLevel('INFO'); log.info('loading')\n"
        "warnings.filterwarnings('ignore'); print('loading')"
    ),
    "text_file": "with open(HOME + '/steady.txt') as f:\n    VALUE = f.read()",
    "json_file": (
        "import json, pathlib; VALUE = json.loads(pathlib.Path(HOME, 'steady.json').read_text())"
    ),
    "yaml_file": "import yaml; VALUE = yaml.safe_load(open(HOME + '/steady.yaml'))",
    "variable": "VALUE = Variable.get('steady', default=None)",
    "settings": "from airflow.configuration import conf; VALUE = conf.get('core', 'dags_folder')",
    "environment": "os.environ['A'] = os.getenv('B', 'b'); value = lambda: os.environ['A']",
    "state": "SEEN = []; value = lambda: SEEN.append(1) or SEEN",
    "factory": (
        "for id in 'ab':\n    globals()[f'made_{id}'] = id.upper()\n"
        "globals().update(c=1); value = lambda: made_a + made_b"
    ),
    "wrappers": (
        "import functools, operator, collections, itertools, math, hashlib, copy, textwrap, re\n"
        "VALUE = functools.partial(max, 1)(2), sorted([(2,), (1,)], key=operator.itemgetter(0))\n"
        "VALUE += collections.Counter(itertools.chain('ab')), math.sqrt(4), copy.deepcopy([{}])\n"
        "VALUE += hashlib.md5(b'').hexdigest(), textwrap.dedent(' a'), re.sub('a+', '', 'ab')\n"
        "VALUE += functools.lru_cache(lambda: 1)(), str.maketrans('a', 'b'), dict.fromkeys('a')"
    ),
    "classes": (
        "import dataclasses, enum, typing, collections, abc\n"
        "@dataclasses.dataclass(frozen=True)\nclass A:\n    n: typing.Optional[int] = 1\n"
        "class B(str, enum.Enum):\n    X = 'x'\n"
        "class C(typing.NamedTuple):\n    n: list[int] | None\n"
        "class D(abc.ABC):\n    def __init__(self):\n        super().__init__()\n"
        "D(); VALUE = dataclasses.asdict(A()), B('x'), C([]), collections.namedtuple('E', 'a')(1)"
    ),
    "operator": (
        "from airflow.models import BaseOperator\nclass Mine(BaseOperator):\n"
        "    def __init__(self, n, **kwargs):\n        super().__init__(**kwargs)\n"
        "        self.n = n\nVALUE = Mine(3, task_id='mine').n"
    ),
    "helpers": "import aliases, tools; VALUE = tools.double(aliases.STEADY)",
    "missing_module": "try:\n    import nowhere\nexcept ImportError:\n    VALUE = 'none'",
}

# A top level, and what the first task does to change its value from "old" to "new".
CHANGED = {
    "file": (
        "VALUE = open(HOME + '/config.txt').read()",
        "open(HOME + '/config.txt', 'w').write('new')",
    ),
    "missing_file": (
        "try:\n    VALUE = open(HOME + '/late.txt').read()\nexcept OSError:\n    VALUE = 'old'",
        "open(HOME + '/late.txt', 'w').write('new')",
    ),
    "link": (
        "VALUE = os.path.basename(os.path.realpath(HOME + '/link'))",
        "os.remove(HOME + '/link'); os.symlink('new', HOME + '/link')",
    ),
    "variable": ("VALUE = Variable.get('colour')", "Variable.set('colour', 'new')"),
    "missing_variable": ("VALUE = Variable.get('late', 'old')", "Variable.set('late', 'new')"),
    "module": (
        "from edited import VALUE",
        "open(HOME + '/dags/edited.py', 'w').write('VALUE = \"new\"')",
    ),
    "missing_module": (
        "try:\n    from late import VALUE\nexcept ImportError:\n    VALUE = 'old'",
        "open(HOME + '/dags/late.py', 'w').write('VALUE = \"new\"')",
    ),
    "missing_archive": (
        "import sys; sys.path.append(HOME + '/late.zip')\n"
        "try:\n    from zipped import VALUE\nexcept ImportError:\n    VALUE = 'old'",
        "from zipfile import ZipFile\n    with ZipFile(HOME + '/late.zip', 'w') as archive:\n"
        "        archive.writestr('zipped.py', 'VALUE = \"new\"')",
    ),
    "missing_submodule": (
        "try:\n    from tools import late\n    VALUE = late.VALUE\n"
        "except ImportError:\n    VALUE = 'old'",
        "open(HOME + '/dags/tools/late.py', 'w').write('VALUE = \"new\"')",
    ),
}
