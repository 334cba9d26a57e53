"""TensorBoard on a profiler trace. It is served from a thread, so it cannot outlive the kernel."""

import contextlib
import gzip
import importlib.util
import io
import json
import queue
import sys
import threading
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfdata_course.measure.capture import captured_output

_NEEDED = ("tensorboard", "xprof")
_TIMEOUT_SECONDS = 120
_left_open = contextlib.ExitStack()


@contextlib.contextmanager
def serving(logdir: Path) -> Iterator[int]:
    """TensorBoard with only its profile plug-in, on the loopback port that this yields."""
    from tensorboard import program
    from tensorboard.plugins.core.core_plugin import CorePluginLoader
    from xprof.profile_plugin_loader import ProfilePluginLoader

    # The plug-in logs every request to whatever stderr was when it was imported.
    with contextlib.redirect_stderr(io.StringIO()):
        importlib.import_module("xprof.profile_plugin")
    started: queue.Queue[tuple[Any, threading.Thread]] = queue.Queue()

    class Server(program.WerkzeugServer):
        def serve_forever(self) -> None:
            started.put((self, threading.current_thread()))
            super().serve_forever()

    board = program.TensorBoard([CorePluginLoader(), ProfilePluginLoader()], None, Server)
    # The last two keep it from starting a data server and a polling thread.
    board.configure(
        logdir=str(logdir), host="127.0.0.1", port=0, load_fast="false", reload_interval=0
    )
    board.launch()
    server, thread = started.get()
    try:
        yield server.server_port
    finally:
        server.shutdown()
        thread.join()  # it is the one that closes the socket, after `shutdown` has returned


def ask(port: int, route: str, **query: str) -> Any:
    """The profile plug-in's JSON answer."""
    url = f"http://127.0.0.1:{port}/data/plugin/profile/{route}?{urllib.parse.urlencode(query)}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=_TIMEOUT_SECONDS) as response:
        body = response.read()
        zipped = response.headers["Content-Encoding"] == "gzip"
    return json.loads(gzip.decompress(body) if zipped else body)


def tensorboard(logdir: Path, *, keep_open: bool = False) -> None:
    """Load the traces in TensorBoard and list them. With `keep_open`, show it in the notebook.

    It then runs until the next call, or until the kernel ends.
    """
    _left_open.close()
    if missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        on_colab = "google.colab" in sys.modules
        where, magic = ("a new cell", "%") if on_colab else ("a terminal", "")
        print(f"This cell needs {' and '.join(missing)}. In {where}, run")
        print(f'    {magic}pip install "tensorboard<3" "xprof<3"')
        return
    with contextlib.ExitStack() as stack:
        with captured_output():
            port = stack.enter_context(serving(logdir))
            views = {run: ask(port, "run_tools", run=run) for run in ask(port, "runs")}
        for run, tools in sorted(views.items()):
            names = ", ".join(tool.rstrip("@^#") for tool in tools)
            print(f"TensorBoard loaded {run.partition('/')[0]!r}, and offers: {names}")
        if not views:
            print("TensorBoard found no trace in that folder.")
        elif keep_open:
            from tensorboard import notebook

            notebook.display(port=port)
            _left_open.push(stack.pop_all())
        else:
            print("It has been stopped again. Pass keep_open=True to look around.")
