"""Imports the libraries once, and forks a kernel for each request. Linux only.

A kernel can read all the memory that it inherits, so this process never holds a notebook or a
reference answer. Nor does it run a TensorFlow op: the threads of one would not survive the fork.
"""

import gc
import json
import os
import signal
import socket
import sys
import traceback
from importlib import import_module
from typing import Any, NoReturn

import numpy as np

from tfdata_course.marking import launcher, namespaces

_MAX_REQUEST_BYTES = 2**20


def preload(modules: list[str]) -> None:
    for name in ("ipykernel.debugger", "jedi", *modules):
        import_module(name)
    if "tfdata_course.display.figures" in modules:
        from tfdata_course import data
        from tfdata_course.display.figures import picture_html
        from tfdata_course.grading.pictures import Images

        picture_html(Images("Loads fonts and codecs.", {"row": [data.fashion_mnist()[0][0]]}))


def _serve(requests: socket.socket) -> NoReturn:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()  # or each kernel's first collection would copy every page
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, _MAX_REQUEST_BYTES, 2)
        if not request:
            os._exit(0)
        if not os.fork():
            try:
                requests.close()
                _start_kernel(json.loads(request), *descriptors)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _start_kernel(request: dict[str, Any], log: int, reply: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(log, 2)
    os.close(log)
    if request["sandbox"]:
        namespaces.join(request["sandbox"])
    os.chdir(request["folder"])
    namespaces.die_with_parent()
    if pid := os.fork():
        os.write(reply, str(pid).encode())
        os.close(reply)
        os.waitpid(pid, 0)
        return
    os.close(reply)
    os.setsid()
    namespaces.die_with_parent()
    os.environ.clear()
    os.environ.update(request["variables"])
    np.random.seed()
    launcher.main(*request["arguments"])


if __name__ == "__main__":
    preload(sys.argv[2:])
    _serve(socket.socket(fileno=int(sys.argv[1])))
