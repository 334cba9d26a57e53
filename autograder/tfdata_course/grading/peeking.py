"""An answer must not depend on every pass being read to its end."""

import tensorflow as tf

from tfdata_course.diagnosis.findings import Fault, Finding
from tfdata_course.grading.exercise import Answer
from tfdata_course.measure import reading

CRITERION_NAME = "All of that holds after a peek at the first element"
_NEEDS_WHOLE_PASS = Fault(
    "needs-whole-pass",
    "It is right only if every pass is read to its end.",
    why="People look at one batch to check its shape, and so does Keras.",
    look="What is kept, or lost, when a pass stops early? An unfinished `cache` is thrown away.",
)


def with_a_peek(answer: Answer) -> Answer:
    def peeked(*arguments: object) -> object:
        returned = answer(*arguments)
        for part in returned if isinstance(returned, tuple | list) else [returned]:
            if isinstance(part, tf.data.Dataset):
                reading.read_first(part, 1)
        return returned

    return peeked


def caused_by_peek(finding: Finding) -> Finding:
    return _NEEDS_WHOLE_PASS.found(f"After a peek: {finding.fault.title} {finding.evidence}")
