# ruff: noqa: E501 (one pipeline a line)


from tests.diagnosis.pipelines import (
    COUNT,
    MIXED,
    SIGNAL,
    TABLE,
    D,
    column,
    fed,
    seed_stream,
    table,
)

# fmt: off
FAULTY = {
    "zip-misaligned": {
        "two seeds": lambda _: D.zip(column().shuffle(COUNT, 1), column(MIXED).shuffle(COUNT, 2)).batch(10),
        "dict of batches": lambda _: D.zip({"x": fed(column()), "y": column(MIXED).batch(10)}),
        "one source": lambda _: D.zip((ds := table().shuffle(COUNT, 1)).map(lambda x, _: x), ds.map(lambda _, y: y)).batch(10),
        "one side filtered": lambda _: fed(D.zip(column().filter(lambda x: x[0] > 0), column(MIXED))),
        "both endless": lambda _: D.zip(column().shuffle(COUNT).repeat(), column(MIXED).repeat()).batch(10),
    },
}

SOUND = {
    "zip-misaligned": {
        "one seed": lambda _: D.zip(column().shuffle(COUNT, 4), column(MIXED).shuffle(COUNT, 4)).batch(10),
        "mixup": lambda _: D.zip(fed(table()), fed(table())),
        "unpaired": lambda _: D.zip(column(TABLE[:80]).shuffle(80), column(SIGNAL).shuffle(COUNT)).batch(10),
        "counted seeds": lambda _: D.zip(column().shuffle(COUNT), seed_stream().take(COUNT)).batch(10),
        "numbered": lambda _: table().shuffle(COUNT).enumerate().batch(10),
    },
}
# fmt: on
