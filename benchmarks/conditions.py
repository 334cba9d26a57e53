"""The loads that benchmarks run under."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# It ends when its parent does, however that happens.
_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"

_SIXTEEN_CORES = """
#include <string.h>
int sched_getaffinity(int pid, size_t size, unsigned char *mask) {
    memset(mask, 0, size);
    mask[0] = mask[1] = 0xff;
    return 0;
}
"""


def reporting_sixteen_cores(folder: Path) -> dict[str, str]:
    """An environment whose processes size their thread pools for 16 cores. Needs Linux and `cc`."""
    library = folder / "sixteen_cores.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(library)]
    subprocess.run(command, input=_SIXTEEN_CORES, text=True, check=True)
    return os.environ | {"LD_PRELOAD": str(library)}


@contextlib.contextmanager
def busy_neighbours(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", _SPIN]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()
