"""Every planted fault is caught, named and credited by itself, and a seed keeps its case."""

import hashlib
import itertools
import re

import pytest

from tests.cases.trials import judged, problems_of
from tfdata_course.cases import design as designs
from tfdata_course.cases import rules, symptoms
from tfdata_course.cases.design import design
from tfdata_course.cases.exams import Paper
from tfdata_course.cases.kinds import KINDS
from tfdata_course.cases.planted import PLANTED
from tfdata_course.diagnosis.findings import Fault
from tfdata_course.measure import guard

MANY = [design(seed, 1 + seed % 3) for seed in range(300)]


@pytest.mark.parametrize(("seed", "name"), list(enumerate(PLANTED)))
def test_a_fault_left_in_alone_is_named_and_costs_only_its_share(seed, name):
    assert problems_of(design(seed, 2, wanted=name), [name], seed) == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_starter_earns_nothing_and_the_solution_passes_only_its_own_case(kind):
    made, other = design(1, 3, kind), design(2, 3, kind)
    assert problems_of(made, [fault.name for fault in made.faults]) == []
    assert problems_of(made, []) == []
    assert judged(made, other.code(()), 0).result.status != "passed"


@pytest.mark.parametrize("wanted", ["split-dealt-again", "windows-cross-the-split"])
@pytest.mark.parametrize("seed", range(3))
def test_a_fault_that_could_hide_or_be_hidden_earns_the_starter_nothing(seed, wanted):
    made = design(seed, 3, wanted=wanted)
    assert problems_of(made, [fault.name for fault in made.faults], seed) == []


def test_far_too_few_windows_are_called_missing_even_if_some_are_strays():
    made = design(730, 2)
    assert problems_of(made, ["window-shift-omitted"], 2192077873) == []


def test_a_reader_that_ignores_errors_ends_when_its_files_are_taken_away():
    made = design(383, 3)
    assert problems_of(made, [fault.name for fault in made.faults], 0) == []
    assert not guard.runaway_is_still_running()


def test_what_is_newly_broken_costs_as_much_as_a_fault():
    made = design(0, 2, "series", wanted="target-in-window", difficulties=[2, 1])
    *body, last = made.code(()).splitlines()
    train, held_out = last.split(maxsplit=1)[1].split(", ")
    assert "validation" not in [key for fault in made.faults for key in fault.breaks]
    result = judged(made, "\n".join([*body, f"    return {train}, {held_out}.take(1)"])).result
    assert (result.status, result.score) == ("partial", 2)


def test_a_shuffle_is_still_judged_when_each_epoch_drops_a_tenth_of_a_few_examples():
    made = design(611, 3)
    assert problems_of(made, ["leftover-take"], 1003342791) == []
    weak = made.code(["leftover-take"]).replace("shuffle(10_000", "shuffle(30")
    assert judged(made, weak, 1003342791).result.score == 2


def test_too_few_examples_to_judge_the_shuffle_cost_one_share():
    made = design(611, 3)
    result = judged(made, made.code(["leftover-take"]).replace("take(100)", "take(40)"), 0).result
    assert "not checked" in [outcome.state for outcome in result.outcomes]
    assert (result.score, result.verdict) == (3, "3 of 4 mended")


def test_examples_that_are_always_dropped_do_not_hide_behind_the_short_batch():
    made = next(d for d in MANY if d.kind.name == "series" and d.kind.whole_batches)
    result = judged(made, made.code(()).replace("values[:cut])", "values[:cut]).skip(2)"), 0).result
    assert [finding.code for finding in result.findings] == ["examples-missing"]


@pytest.mark.parametrize(
    "shuffle", ["shuffle(140)", "shuffle(400, 1, reshuffle_each_iteration=False).shuffle(80)"]
)
def test_a_shuffle_that_is_nearly_full_is_refused(shuffle):
    made = design(0, 1, "series")
    source = re.sub(r"shuffle\(.*?\)", shuffle, made.code(()))
    assert [finding.code for finding in judged(made, source, 0).result.findings] == ["weak-shuffle"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("cleaning", ['"[[:punct:]]", ""', '"[^a-z ]", " "'])
def test_text_cleaned_another_way_always_fails_and_only_for_its_inputs(cleaning, seed):
    made = design(seed, 1, "text")
    result = judged(made, made.code(()).replace('"[^a-z ]", ""', cleaning), seed).result
    assert [o.name for o in result.outcomes if o.finding] == ["The inputs have the right values"]


def test_wrong_inputs_on_one_side_name_that_side():
    made = design(0, 1, "series")
    source = f"{made.code(()).rstrip()}.map(lambda x, y: (x + 0.05, y))"
    (finding,) = judged(made, source, 0).result.findings
    assert finding.evidence.endswith("Only validation is affected.")


def test_no_task_shows_a_placeholder():
    assert not [made.task for made in MANY if re.search(r"\{[\w.]+\}", made.task)]


def test_starters_have_their_length_and_their_number_of_faults():
    for seed, made in enumerate(MANY):
        assert 15 <= len(made.starter.splitlines()) <= 40
        assert len(made.faults) == designs.FAULTS_AT_LEVEL[1 + seed % 3]
        assert not any(a.clashes_with(b) for a, b in itertools.combinations(made.faults, 2))
    assert {made.kind.name for made in MANY} == set(KINDS)


def test_the_table_of_faults_names_real_criteria_and_symptoms():
    keys = {key for made in MANY for key in rules.criteria(made.kind)}
    codes = {each.code for each in vars(symptoms).values() if isinstance(each, Fault)}
    for fault in PLANTED.values():
        assert set(fault.breaks) <= keys and set(fault.shows) <= codes and len(fault.hints) == 3


def test_no_release_changes_a_students_case():
    """If this fails, keep the old generator and add a `VERSION`: exams in progress rely on it."""
    papers = [
        Paper("key", 7, level, tuple(range(2, last))) for level in (1, 2, 3) for last in (4, 10)
    ]
    made = [p.case(student, n) for p in papers for student in "abc" for n in p.numbers.values()]
    text = "".join(each.task + each.starter for each in [*MANY, *made])
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "f2a38b7aa05b9896"


def test_everyone_gets_as_many_faults_as_hard_and_their_own_task():
    paper = Paper("key", 4, 3, (3, 6, 7))
    for number in paper.numbers.values():
        made = [paper.case(f"student{n}", number) for n in range(40)]
        assert len({(each.kind.name, *each.difficulties) for each in made}) == 1
        assert len({each.task for each in made}) >= 39
        assert {fault.chapter for each in made for fault in each.faults} <= {3, 6, 7}
    assert paper.case(" Student0", 1).starter == paper.case("student0", 1).starter
