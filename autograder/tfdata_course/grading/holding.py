"""How many loaded examples a pipeline holds at once, in whatever stages it keeps them."""

import time
from collections.abc import Callable

import tensorflow as tf

from tfdata_course.measure import reading

_QUIET_SECONDS = 0.06


def most_held(dataset: tf.data.Dataset, loaded: Callable[[], int], examples: int) -> int:
    """`dataset` gives batches of pairs and has been read before. `loaded()` counts its loads.

    Those waiting in buffers are the loads that run ahead of a reader who stops after one batch.
    Those in a cache are the ones that the rest of that pass never loads.
    """
    before = loaded()
    batches = reading.finite_elements(dataset, 5 * examples)
    taken = len(next(batches, ((), ()))[1])
    ahead = -1
    while ahead != (ahead := loaded() - before) and ahead < 2 * examples:
        time.sleep(_QUIET_SECONDS)
    for _ in batches:
        pass
    return max(0, ahead - taken) + max(0, examples - (loaded() - before))
