# ruff: noqa: E501 (one pipeline a line)

import tensorflow as tf

from tests.diagnosis.pipelines import (
    COUNT,
    SORTED,
    Call,
    column,
    fed,
    filled,
    frozen,
    generated,
    on_x,
    overwriting,
    rows,
    scored,
    table,
    used_up,
)

# fmt: off
FAULTY = {
    "exhausted-generator": {
        "wrapped": lambda _: fed(used_up(lambda made: lambda: (row for row in made))),
        "repeated": lambda _: fed(used_up(lambda made: lambda: made)).repeat(),
        "an iterator": lambda _: scored(generated(iter(list(rows())).__iter__).batch(10)),
    },
    "aliased-generator-buffer": {"one row": lambda _: fed(generated(overwriting))},
    "ran-out-of-data": {
        "too few": lambda _: Call(fed(table()), steps_per_epoch=21),
        "unknown length": lambda _: Call(fed(generated(rows)), steps_per_epoch=20),
    },
    "stale-file-cache": {
        "more rows": lambda f: fed(table().cache(filled(table().take(90), f))),
        "new labels, shuffled": lambda f: fed(table(SORTED).shuffle(COUNT).cache(filled(table(), f))),
        "new shape": lambda f: fed(table().map(on_x(lambda x: x[:2])).cache(filled(table(), f))),
    },
    "empty-dataset": {"filtered": lambda _: fed(table().filter(lambda _, y: y > 9))},
    "pipeline-raises": {"bad text": lambda _: column(["1", "2", "three"]).map(tf.strings.to_number).batch(2)},
}

SOUND = {
    "exhausted-generator": {"cached": lambda _: fed(used_up(lambda made: lambda: made).cache())},
    "ran-out-of-data": {"exactly enough": lambda _: Call(fed(table()), steps_per_epoch=20)},
    "stale-file-cache": {
        "up to date": lambda f: fed(table().cache(filled(table(), f))),
        "another deal": lambda f: fed(frozen(table()).cache(filled(frozen(table()), f))),
        "another subset": lambda f: fed(frozen(table()).take(99).cache(filled(frozen(table()).take(99), f))),
    },
}
# fmt: on
