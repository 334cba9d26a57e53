"""Formgrader's buttons and the `class` commands, mixed, keep one truth about each submission."""

import pytest

from tests.classroom.toy import NAME, as_bytes, work

pytestmark = pytest.mark.slow
WRONG = "def double(x): return 0"
ZERO_IF_LATE = "c.LateSubmissionPlugin.penalty_method = 'zero'"


def graded_in_formgrader(room, student, notebook, when="2027-02-01 10:00:00"):
    room.send(student, notebook, when)
    room.press("collect")
    room.press("autograde", student)
    return room.grades()[student]


def test_a_resubmission_keeps_its_seed_and_its_marks_are_looked_at_again(room):
    first = graded_in_formgrader(room, "ann", work(why="Because."))
    room.mark_by_hand("ann", "why", 1)
    assert (room.totals(), room.is_flagged("ann")) == ({"ann": "5"}, False)
    second = graded_in_formgrader(room, "ann", work(why="No idea."), "2027-02-01 11:00:00")
    assert (second["status"], second["total"], second["seed"]) == ("to mark", "", first["seed"])
    assert room.is_flagged("ann")
    room.mark_by_hand("ann", "why", 0)
    assert (room.totals(), room.is_flagged("ann")) == ({"ann": "4"}, False)


def test_zeros_given_to_an_unreadable_file_do_not_settle_the_next_one(room):
    assert graded_in_formgrader(room, "ann", as_bytes(work())[:300])["status"] == "held"
    assert room.is_flagged("ann") and room.marked("ann")
    for id_ in ("double-check", "square-check", "why"):
        room.mark_by_hand("ann", id_, 0)
    assert room.totals() == {"ann": "0"}
    room.submit("ann", work())
    assert "ann: 0 of 5, to mark" in room.run("grade")
    assert room.totals() == {"ann": ""}


def test_a_notebook_from_colab_is_graded_by_the_button(room):
    bare = work()
    bare.update(nbformat_minor=0, metadata={"colab": {}})
    for cell in bare.cells:
        cell.update(metadata={}, id=None)
    assert graded_in_formgrader(room, "ann", bare)["total"] == "4"


def test_no_total_is_above_a_lowered_maximum(room):
    graded_in_formgrader(room, "ann", work(double=WRONG, why="Because."))
    room.mark_by_hand("ann", "double-check", 2)
    room.mark_by_hand("ann", "why", 1)
    room.run("edit", NAME, "--points", "double=0")
    room.run("grade")
    assert (room.totals(), room.grades()["ann"]["max_score"]) == ({"ann": "3"}, "3")
    room.run("edit", NAME, "--points", "why=0.5")
    room.run("grade")
    assert room.grades()["ann"]["status"] == "to mark"


def test_a_late_penalty_is_the_same_on_the_page_in_the_list_and_in_the_export(room):
    room.configure(ZERO_IF_LATE)
    room.run("due", NAME, "2027-01-01")
    graded_in_formgrader(room, "ann", work(why="Because."))
    room.mark_by_hand("ann", "why", 1)
    room.press("generate_feedback")
    assert "Late penalty \u22125" in room.page("ann") and "Total 0 of 5" in room.page("ann")
    assert room.formgrader.get_submission(NAME, "ann")["score"] == 0
    assert room.totals() == {"ann": "0"}


def test_feedback_waits_for_the_marks_and_is_withdrawn_when_they_change(room):
    graded_in_formgrader(room, "ann", work(why="Because."))
    assert "Left out until their marks are final: ann" in room.press("generate_feedback")
    assert "Left out" in room.press("release_feedback")
    assert (room.page("ann"), room.released()) == (None, [])
    room.mark_by_hand("ann", "why", 1)
    room.press("generate_feedback")
    room.press("release_feedback")
    assert "Total 5 of 5" in room.page("ann") and len(room.released()) == 1
    room.mark_by_hand("ann", "double-check", 1)
    assert "Left out" in room.press("release_feedback")
    assert (room.page("ann"), room.released()) == (None, [])
    room.run("feedback", NAME)
    assert "Changed by a marker; the check gave 2" in room.page("ann")


def test_an_extension_for_someone_with_no_work_waits_for_it(room):
    room.configure(ZERO_IF_LATE)
    room.run("due", NAME, "2027-01-31T12:00Z")
    with room.course.gradebook() as gradebook:
        gradebook.add_student("bob")
    graded_in_formgrader(room, "ann", work(), "2027-01-30 10:00:00")
    room.run("extend", NAME, "bob", "--days", 2)
    assert room.formgrader.get_assignment(NAME)["average_score"] == 4
    assert graded_in_formgrader(room, "bob", work())["total"] == "4"


def test_a_written_answer_is_shown_as_typed_and_nothing_in_it_is_live(room):
    typed = "`a<b` [go](javascript:alert(1)) ![](https://example.org/a.png) <img src=x>"
    graded_in_formgrader(room, "ann", work(why=typed))
    room.run("feedback", NAME, "--unfinished")
    page = (room.course.folder("feedback", NAME, "ann") / f"{NAME}.html").read_text("utf-8")
    for shown in (page, room.marked("ann").cells[-1].source):
        assert "<code>a&lt;b</code>" in shown
        assert 'href="javascript' not in shown and "<img" not in shown


def test_work_is_not_left_to_nbgrader_when_the_release_is_gone(room):
    room.submit("ann", work())
    room.course.notebook("release", NAME).unlink()
    outcome = room.formgrader.autograde(NAME, "ann")
    assert not outcome["success"] and "generate_assignment" in outcome["log"]


def test_a_second_notebook_in_an_assignment_is_named_as_not_graded(room):
    (room.course.folder("source", NAME) / "extra.ipynb").write_bytes(as_bytes(work()))
    assert "and not extra.ipynb" in graded_in_formgrader(room, "ann", work())["flags"]
