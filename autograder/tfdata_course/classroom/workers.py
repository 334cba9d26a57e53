"""Where notebooks run: threads that each watch a kernel, here or on a Dask cluster."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata

from nbformat import NotebookNode

from tfdata_course.errors import UserError
from tfdata_course.marking import forking, running
from tfdata_course.marking.kernel import Setting

VERSION = metadata.version("tfdata-course")
_CONNECT_SECONDS = 30


@dataclass(frozen=True)
class Workers:
    submit: Callable[[NotebookNode, Setting], Future[NotebookNode]]
    capacity: Callable[[], int]


@contextlib.contextmanager
def local(jobs: int) -> Iterator[Workers]:
    cancel = threading.Event()
    with contextlib.ExitStack() as stack:
        stack.callback(forking.stop_servers)
        pool = stack.enter_context(ThreadPoolExecutor(jobs))

        def submit(notebook: NotebookNode, setting: Setting) -> Future[NotebookNode]:
            return pool.submit(running.mark, notebook, setting, cancel)

        try:
            yield Workers(submit, lambda: jobs)
        finally:
            cancel.set()


def _mark_on_worker(notebook: NotebookNode, setting: Setting, version: str) -> NotebookNode:
    if version != VERSION:
        raise UserError(f"a worker has tfdata-course {VERSION}, and the class uses {version}")
    return running.mark(notebook, setting)


@contextlib.contextmanager
def cluster(address: str) -> Iterator[Workers]:
    """The scheduler gives a lost worker's notebook to another."""
    try:
        from distributed import Client
    except ImportError as error:
        raise UserError(
            "--scheduler needs Dask: install this package's `cluster` extra."
        ) from error

    with contextlib.ExitStack() as stack:
        try:
            client = stack.enter_context(
                Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise UserError(
                f"No Dask scheduler with workers answers at {address}: {error}"
            ) from error
        pool = client.get_executor(pure=False)

        def capacity() -> int:
            try:
                return max(sum(client.nthreads().values()), 1)
            except Exception as error:  # which one depends on how far reconnecting has got
                raise UserError(
                    "The scheduler is gone. Run the command again to resume."
                ) from error

        yield Workers(lambda *job: pool.submit(_mark_on_worker, *job, VERSION), capacity)
