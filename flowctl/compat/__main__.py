"""`python -m flowctl.compat FILE [ARG...]` runs a script that imports `airflow`."""

import os
import runpy
import sys

from flowctl import compat

if len(sys.argv) < 2 or not os.path.isfile(sys.argv[1]):
    sys.exit("Usage: python -m flowctl.compat FILE [ARG...], where FILE is a Python file.")
del sys.argv[0]
sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
compat.install()
runpy.run_path(sys.argv[0], run_name="__main__")
