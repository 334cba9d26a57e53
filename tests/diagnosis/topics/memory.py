# ruff: noqa: E501 (one pipeline a line)


from tests.diagnosis.pipelines import COUNT, enlarged, fed, loader, photos, scored, table

# fmt: off
FAULTY = {
    "cache-after-repeat": {
        "filtered, on file": lambda f: table().shuffle(COUNT).repeat().filter(lambda _, y: y > 0).batch(10).cache(str(f / "c")),
        "counted": lambda _: scored(table().repeat(3).cache().batch(10)),
    },
    "shuffle-memory": {
        "enlarged": lambda _: photos().map(enlarged).shuffle(5000).batch(10),
        "unbatched loader": lambda f: loader(f, image_size=(128, 128)).unbatch().shuffle(1000).batch(4),
        "batches": lambda _: fed(photos().map(enlarged)).shuffle(1000),
    },
}

SOUND = {
    "cache-after-repeat": {"cut first": lambda _: fed(table().shuffle(COUNT).repeat().take(COUNT).cache())},
    "shuffle-memory": {"shared with a cache": lambda _: photos().map(enlarged).cache().shuffle(5000).batch(10)},
}
# fmt: on
