"""Starts ipykernel so that whatever goes wrong in a cell is that cell's alone."""

import sys
import threading
from collections import Counter
from typing import Any

from ipykernel.iostream import OutStream
from ipykernel.kernelapp import IPKernelApp
from ipykernel.zmqshell import ZMQInteractiveShell

from tfdata_course.marking.referee import REPORT, REQUEST, Referee


def _halt_floods(limit: int) -> None:
    """The limit is enforced from outside, but a loop that prints would fill the memory first."""
    write = OutStream.write
    written: Counter[str] = Counter()

    def limited(stream: Any, text: str) -> int | None:
        count = write(stream, text[: limit + 1])
        cell = stream.parent_header.get("msg_id")
        written[cell] += len(text)
        if written[cell] > limit:
            stream.flush()
            threading.Event().wait()
        return count

    OutStream.write = limited  # type: ignore[method-assign, assignment]


def _add_referee(kernel: Any) -> None:
    """The first request makes it, so one that a notebook sends later cannot."""
    made: list[Referee] = []

    def handle(stream: Any, identity: Any, request: dict[str, Any]) -> None:
        if not made:
            made.append(Referee(kernel.shell.user_ns, request["content"]["ids"], kernel.session))
        report = made[0].answer(request["content"].get("source", ""))
        kernel.session.send(kernel.iopub_socket, REPORT, report, parent=request)

    kernel.shell_handlers[REQUEST] = handle


def main(output_limit: str, *arguments: str) -> None:
    _halt_floods(int(output_limit))
    # `exit()` ends the kernel a moment after its cell, so the next cell would get the blame.
    ZMQInteractiveShell.ask_exit = lambda self: None  # type: ignore[method-assign]
    sys.path.append("")  # last, so that a file beside the notebook hides no library
    app = IPKernelApp.instance()
    app.initialize(list(arguments))
    _add_referee(app.kernel)
    app.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
