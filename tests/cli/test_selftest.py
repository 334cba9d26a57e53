import dataclasses

import pytest
from typer.testing import CliRunner

import tfdata_course as course
from tfdata_course import chapters
from tfdata_course.cli import app
from tfdata_course.display.selftest import SelfTest
from tfdata_course.grading.progress import path
from tfdata_course.grading.result import Outcome, Result, Timing
from tfdata_course.grading.stopping_rule import TIMING_UNCLEAR, TOO_SLOW

FAST = Outcome("Fast", "met", timing=Timing(4.5, 4.1, 4.9, 2, 3))
SLOW = Outcome("Fast", "not met", TOO_SLOW.found(""))
REFERENCE = Result("race", "Race", "passed", 3, 3, [], [FAST], "CPU, 2 cores", 7)
STARTER = dataclasses.replace(REFERENCE, status="not_attempted", outcomes=[SLOW])


def test_the_report_has_the_device_and_each_margin():
    report = SelfTest([(REFERENCE, STARTER)], "versions", 58)
    assert report.ok
    assert "CPU, 2 cores" in str(report) and str(report).endswith("does not, in race.")
    assert "race 2x 4.50x (4.10 to 4.90) 2.25" in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("reference", "starter"),
    [
        ({"status": "inconclusive", "findings": [TIMING_UNCLEAR.found("")]}, {}),
        ({"status": "partial"}, {}),
        ({}, {"outcomes": [FAST]}),
        ({}, {"outcomes": []}),
    ],
)
def test_anything_short_of_two_right_verdicts_is_not_ok(reference, starter):
    pair = dataclasses.replace(REFERENCE, **reference), dataclasses.replace(STARTER, **starter)
    report = SelfTest([pair], "versions", 1)
    assert not report.ok
    assert "NOT OK" in str(report) and "TFDATA_COURSE_SEED=7" in str(report)


def test_a_chapter_is_tested_and_no_progress_is_saved():
    report = course.selftest(2)
    assert report.ok, report
    assert len(report.pairs) == 5 and not path().exists()


def test_the_command_fails_if_a_reference_answer_does(monkeypatch):
    monkeypatch.setattr(chapters, "reference_answer", lambda _: lambda *inputs: None)
    done = CliRunner().invoke(app, ["selftest", "first_pipeline"])
    assert done.exit_code == 1
    assert "port_loader: the reference answer is `failed`" in done.stdout
    assert "There is no chapter" in CliRunner().invoke(app, ["selftest", "99"]).stderr
