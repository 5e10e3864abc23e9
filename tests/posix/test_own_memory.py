import subprocess
import sys

PROGRAM = """
import os
from flowctl.posix import own_memory

data = bytearray(b"flowctl!" * 2**20)
assert any(id(data) in span for span in own_memory.spans())
own_memory.gather()
if not os.fork():
    data[::4096] = bytes(2048)
    os._exit(0)
print(os.wait()[1], data == b"flowctl!" * 2**20)
"""


def test_gathered_memory_holds_the_same_and_is_still_private_to_each_fork():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True) == "0 True\n"
