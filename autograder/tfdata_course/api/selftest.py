"""Can this kernel judge every exercise?"""

import platform
import sys
from collections.abc import Iterable
from importlib import metadata

from tfdata_course import catalog, chapters
from tfdata_course.api.exercises import find_exercise, setup
from tfdata_course.display.progress_bar import progress_bar
from tfdata_course.display.selftest import SelfTest


def selftest(only: Iterable[int | str] | int | str = ()) -> SelfTest:
    """Check every reference answer and starter here, or those of the chapters in `only`.

    The result prints as text for a bug report. Its `ok` says whether every verdict was right.
    Your progress is not touched.
    """
    wanted = [only] if isinstance(only, int | str) else only
    names = {catalog.chapter_named(str(name)) for name in wanted} or catalog.chapter_names()
    entries = [entry for entry in catalog.entries().values() if entry.chapter in names]
    if "tensorflow" not in sys.modules:
        setup()
    import tensorflow as tf

    from tfdata_course.grading.runner import run

    pairs = []
    with progress_bar() as progress:
        for number, entry in enumerate(entries):
            progress(number / len(entries), f"{number + 1} of {len(entries)}: {entry.id}")
            exercise = find_exercise(entry.id)
            reference = run(exercise, chapters.reference_answer(entry.id))
            pairs.append((reference, run(exercise, exercise.starter)))
    versions = (
        f"tfdata-course {metadata.version('tfdata-course')}, TensorFlow {tf.__version__}, "
        f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    )
    return SelfTest(pairs, versions, len(catalog.entries()))
