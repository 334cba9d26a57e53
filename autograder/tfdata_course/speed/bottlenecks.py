"""Which stage of a profile sets the pace, and the one change most likely to help."""

from tfdata_course.speed.profiling import Measurements, StageProfile

WELL_FED = 0.1  # a waiting share below which the input is not worth tuning
_TINY_CALL_SECONDS = 100e-6
_BATCHES = {"batch", "padded_batch", "ragged_batch"}
_READ_IN_PARALLEL = "Split the data into several files, and read them at once"
_BY_METHOD = {
    "from_generator": (
        "A generator runs in one Python thread. Have it yield only names or indices, and do the "
        "work in a `map` with `num_parallel_calls=tf.data.AUTOTUNE`."
    ),
    "filter": (
        "`filter` tests one element at a time. Filter earlier, on something cheap, or compute the "
        "test in a parallel `map` and filter on its result."
    ),
    "shuffle": "Shuffle names or indices, before the elements become large.",
    "cache": "The cache is the slowest part. Cache smaller elements, such as `uint8` images.",
    "from_tensor_slices": (
        "Slicing one row at a time is the cost. Shuffle and batch indices, then `tf.gather` each "
        "batch from the array."
    ),
    "TFRecordDataset": f"{_READ_IN_PARALLEL} with `num_parallel_reads=tf.data.AUTOTUNE`.",
    "TextLineDataset": f"{_READ_IN_PARALLEL} with `num_parallel_reads=tf.data.AUTOTUNE`.",
    "FixedLengthRecordDataset": f"{_READ_IN_PARALLEL} with `num_parallel_reads=tf.data.AUTOTUNE`.",
    "CsvDataset": f"{_READ_IN_PARALLEL} with a parallel `interleave`.",
}


def slowest_stage(run: Measurements) -> StageProfile | None:
    working = [stage for stage in run.stages if stage.method != "prefetch"]  # it only hands on
    return max(working, key=lambda stage: stage.busy, default=None)


def advise(run: Measurements, cores: int, cpu_share: float) -> str:
    """`cpu_share` is how much of a core a thread gets on this machine when it asks for all."""
    if run.wait_share is not None and run.wait_share < WELL_FED:
        return "The input keeps up with the step. To train faster, make the step faster."
    stage = slowest_stage(run)
    if stage is None:
        return "Time shorter and longer versions of the pipeline with `compare` to find the cost."
    last = run.stages[-1]
    runs_ahead = last.allowed or "map_and_batch_fusion" in last.rewrites
    overlaps = runs_ahead or any(each.method == "prefetch" for each in run.stages[-3:])
    if run.wait_share is not None and run.wait_share < 0.75 and not overlaps:
        return "Loading and the step take turns. End with `prefetch(tf.data.AUTOTUNE)`."
    if not run.elements and "shuffle" in stage.followed_by:
        return (
            f"`shuffle` spent the whole time filling its buffer through `{stage.label}`. Move it "
            "before that stage, where the elements are cheap."
        )
    if run.elements > 1000 and stage.busy < 0.5 and not _BATCHES & {s.method for s in run.stages}:
        return "Handing over single elements costs more than making them. Add `batch`."
    # A stage that computes would have kept this many cores busy.
    computing = min(stage.parallelism, cores) * cpu_share
    if stage.method == "map":
        waits = run.cores_while_waiting < 0.4 * computing
        doubt = " (The machine was busy, which makes waiting hard to tell from computing.)"
        return _for_map(stage, run, cores, waits) + doubt * (cpu_share < 0.7 and not waits)
    if stage.method in ("flat_map", "interleave"):
        return _for_interleave(stage)
    if stage.method.endswith("Dataset") and stage.allowed:
        return (
            f"It reads at most {stage.allowed} files at once. If they wait on storage, raise "
            "`num_parallel_reads`; if they fit in memory, `cache()` them."
        )
    if stage.method in _BATCHES:
        return (
            "Copying elements into batches is the cost. Keep them small until after the batch: "
            "`uint8`, and already cropped."
        )
    return _BY_METHOD.get(
        stage.method, f"If `{stage.label}` gives the same in every epoch, put `cache()` after it."
    )


def _for_map(stage: StageProfile, run: Measurements, cores: int, waits: bool) -> str:
    name, allowed = f"`{stage.label}`", stage.allowed or 1
    tiny = stage.elements and stage.seconds / stage.elements < _TINY_CALL_SECONDS
    if tiny and _BATCHES & set(stage.followed_by):
        return f"Each call of {name} does very little. Move it after `batch`, to run once a batch."
    surely_computes = run.cores_while_waiting > 0.5 * min(stage.parallelism, 1)
    if stage.runs_python and not waits and (surely_computes or allowed > 1):
        return (
            f"{name} computes in Python, which runs one thread at a time. Rewrite it with "
            "TensorFlow ops, and give it `num_parallel_calls=tf.data.AUTOTUNE`."
        )
    if allowed == 1 and not stage.tuned and (waits or cores > 1):
        return f"{name} runs one call at a time. Give it `num_parallel_calls=tf.data.AUTOTUNE`."
    if waits and allowed > 2 and stage.busy < 0.5 and stage.keeps_order and not run.timeline:
        return (
            f"{name} has few of its calls under way, as happens when finished ones queue behind a "
            "slow one. If the order may change, pass `deterministic=False`."
        )
    if waits:
        calls = 4 * max(round(stage.parallelism), 2)
        return (
            f"{name} mostly waits, so more calls would overlap. Try `num_parallel_calls={calls}`, "
            f"with the option `threading.private_threadpool_size = {max(calls, run.threads)}`."
        )
    if allowed < cores and not stage.tuned:
        return f"{name} leaves cores unused. Give it `num_parallel_calls=tf.data.AUTOTUNE`."
    return (
        f"{name} computes on the cores that it can get, so more calls will not help. Give it less "
        "to do, or put `cache()` after the part that is the same in every epoch."
    )


def _for_interleave(stage: StageProfile) -> str:
    if not stage.allowed or stage.allowed == 1:
        return (
            f"`{stage.label}` reads one dataset at a time. Use `interleave(..., cycle_length=8, "
            "num_parallel_calls=8)`, if the order may change."
        )
    calls = 2 * stage.allowed
    return (
        f"`{stage.label}` reads at most {stage.allowed} datasets at once. If they wait on storage, "
        f"try `cycle_length={calls}, num_parallel_calls={calls}`; if they compute, `cache()` them."
    )
