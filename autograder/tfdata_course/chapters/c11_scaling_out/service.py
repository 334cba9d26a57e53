"""A real tf.data service inside this process, for as long as a block lasts."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

_HEARTBEAT_MS = 100  # the default is 30 seconds


@contextlib.contextmanager
def local_service(num_workers: int) -> Iterator[str]:
    """Gives the dispatcher's address. Let go of every iterator before the block ends.

    Clients are sent to localhost, but TensorFlow's servers listen on every interface and have no
    authentication, so keep the block short.
    """
    service = tf.data.experimental.service
    with contextlib.ExitStack() as running:
        # Listing the workers beforehand lets the static sharding policies work too.
        config = service.DispatcherConfig(worker_addresses=["localhost"] * num_workers)
        dispatcher = service.DispatchServer(config)
        running.callback(dispatcher.stop)
        address = dispatcher.target.removeprefix("grpc://")
        for _ in range(num_workers):
            config = service.WorkerConfig(address, heartbeat_interval_ms=_HEARTBEAT_MS)
            running.callback(service.WorkerServer(config).stop)
        yield dispatcher.target
