"""What a check costs: its time, the memory that it keeps, and how soon a runaway is stopped.

    python -m benchmarks.check_cost

Run it with nothing else running. It exits with 1 if a target is missed.
"""

import itertools
import statistics
import sys
import threading
import time
from collections.abc import Callable

import psutil

import tfdata_course as course

course.setup()

from tests.answers import answers_of, chapters_with_answers  # noqa: E402
from tests.grading.test_runaways import RUNAWAYS  # noqa: E402
from tfdata_course.chapters import exercises_of  # noqa: E402
from tfdata_course.display.feedback import result_bundle  # noqa: E402
from tfdata_course.grading.runner import run  # noqa: E402

PROCESS = psutil.Process()


def megabytes() -> float:
    return PROCESS.memory_info().rss / 2**20


def untimed_checks() -> bool:
    """200 checks, feedback included. Each round visits every untimed exercise."""
    names = chapters_with_answers()
    exercises = {id_: exercise for name in names for id_, exercise in exercises_of(name).items()}
    bank = [known for name in names for known in answers_of(name)]
    by_exercise = [
        [known for known in bank if known.exercise == exercise.id]
        for exercise in exercises.values()
        if not exercise.timed
    ]
    rounds = zip(*map(itertools.cycle, by_exercise), strict=True)
    seconds, memory, libraries = [], [], []
    for known in itertools.islice(itertools.chain.from_iterable(rounds), 200):
        start = time.perf_counter()
        result_bundle(run(exercises[known.exercise], known.function))
        seconds.append(time.perf_counter() - start)
        memory.append(megabytes())
        libraries.append(PROCESS.memory_info().shared / 2**20)
    median, growth = statistics.median(seconds), memory[199] - memory[19]
    print(f"Untimed check: median {median:.2f} s, slowest {max(seconds):.1f} s")
    print(f"Memory after 200 checks, against after 20: {growth:+.0f} MB")
    print(f"  mapped from files, such as libraries: {libraries[199] - libraries[19]:+.0f} MB")
    later = memory[199] - memory[len(by_exercise) - 1]
    print(f"  since all {len(by_exercise)} exercises had been checked once: {later:+.0f} MB")
    return median <= 1.5 and growth < 200


def time_and_peak(work: Callable[[], object]) -> tuple[float, float]:
    samples, done = [megabytes()], threading.Event()

    def sample() -> None:
        while not done.wait(0.01):
            samples.append(megabytes())

    threading.Thread(target=sample).start()
    start = time.perf_counter()
    work()
    done.set()
    return time.perf_counter() - start, max(samples) - samples[0]


def runaways() -> bool:
    exercise = exercises_of("03_shuffling")["shuffle_after_batch"]
    costs = [time_and_peak(lambda answer=answer: run(exercise, answer)) for answer, *_ in RUNAWAYS]
    seconds, memory = map(max, zip(*costs, strict=True))
    print(f"{len(costs)} runaways: at most {seconds:.1f} s and {memory:,.0f} MB extra")
    return seconds < 30 and memory < 2048


if __name__ == "__main__":
    sys.exit(not all([untimed_checks(), runaways()]))
