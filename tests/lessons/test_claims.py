"""A lesson whose results contradict its prose is not saved."""

import nbformat
import pytest

from tfdata_course.authoring import build, claims, lessons

SOURCE = """# %% [markdown]
# # 1. Sums

# %%
total = {total}
total

# %% tags=["claims"]
from tfdata_course.authoring.claims import last_shown

assert last_shown() > {bound}, "{words}"
total = None

# %% [markdown]
# The total is **well
# over** two.

# %%
print(total)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    source, saved = tmp_path / "01_sums.py", tmp_path / "01_sums.ipynb"
    monkeypatch.setattr(build, "lesson_source", lambda _: source)
    monkeypatch.setattr(build, "lesson_path", lambda _: saved)
    monkeypatch.setattr(lessons, "make_standalone", lambda *_: None)

    def write(total=5, bound=2, words="well over two"):
        source.write_text(SOURCE.format(total=total, bound=bound, words=words))
        return build.write_lesson("01_sums", rerun=False)

    write.saved = saved
    return write


@pytest.mark.slow
def test_only_outputs_that_meet_the_claims_are_saved(write):
    assert write() == []
    before = write.saved.read_text()
    code = [cell for cell in nbformat.reads(before, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == [1, 2]
    assert code[1].outputs[0].text == "5\n"

    assert write(total=1) == ['"well over two" needs last_shown() > 2, and the values were 1']
    assert len(write(bound=7)) == 1, "a new claim is put to a new run, though the code is the same"
    assert write.saved.read_text() == before


def test_a_claim_must_quote_the_prose(write):
    (objection,) = write(words="well under two")
    assert "the prose does not hold the words" in objection
    assert not write.saved.exists()


def test_every_assertion_is_judged_after_one_fails():
    source = 'half = n / 2\nassert half > 9, "large"\nassert 1 < half < n, "between"'
    names = {"n": 8}
    verdicts = claims.judge("facts", source, names)
    assert [(v.words, v.held, v.values) for v in verdicts] == [
        ("large", False, [4]),
        ("between", True, [4, 8]),
    ]
    assert names == {"n": 8}
