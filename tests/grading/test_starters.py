import pytest

from tfdata_course import catalog
from tfdata_course.chapters import exercises_of
from tfdata_course.chapters.c03_shuffling import training_batches
from tfdata_course.grading.starters import define, is_starter, starter_source


@pytest.mark.parametrize("entry", catalog.entries().values(), ids=lambda entry: entry.id)
def test_the_learners_copy_is_recognised_and_the_answer_is_not(entry):
    starter = exercises_of(entry.chapter)[entry.id].starter
    assert is_starter(define(starter_source(starter), starter.__name__, {}), starter)
    assert not is_starter(define(entry.solution, starter.__name__, {}), starter)


def test_name_comments_and_layout_are_no_attempt():
    def renamed(examples, num_examples, batch_size):
        """Still thinking."""
        ds = examples.batch(
            batch_size,
        )  # hmm
        ds = ds.shuffle(num_examples)
        return ds  # noqa: RET504

    assert is_starter(renamed, training_batches)
