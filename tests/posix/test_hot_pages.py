import json
import os
import re
import subprocess
import sys

PROGRAM = """
import json, mmap, os, resource
from flowctl.posix.hot_pages import HotPages

PAGES, SIZE = 600, mmap.PAGESIZE
memory = mmap.mmap(-1, PAGES * SIZE, flags=mmap.MAP_PRIVATE)
memory[:] = b"a" * len(memory)
hot = HotPages()

def faults_to_write(pages):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for page in pages:
        memory[page * SIZE] = 0
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

for pages in range(0, 400), range(200, 600), None:
    if not os.fork():
        hot.copy()
        assert memory[:] == b"a" * len(memory)
        if pages:
            faults_to_write(pages)
            hot.note()
        else:
            print([faults_to_write(range(at, at + 200)) for at in (200, 0, 400)], flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
"""


def test_a_later_fork_has_the_pages_that_both_of_the_first_wrote_and_the_same_bytes():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    of_both, of_first, of_second = json.loads(done.stdout)
    assert min(of_first, of_second) >= 200
    has_the_call = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 13)
    assert (of_both < 50) == has_the_call
