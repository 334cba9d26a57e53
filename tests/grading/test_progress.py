import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tfdata_course import folders
from tfdata_course.grading import progress


def test_the_best_status_is_kept():
    for status in ("failed", "passed", "partial", "not_attempted"):
        progress.save("one", status)
    assert progress.load() == {"one": "passed"}


def test_writers_at_once_lose_nothing():
    names = [f"exercise_{number}" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: progress.save(name, "passed"), names))
    assert sorted(progress.load()) == sorted(names)


def write(text):
    progress.path().parent.mkdir(parents=True)
    progress.path().write_text(text)


def test_format_1_opens():
    write('{"version": 1, "exercises": {"shuffle_after_batch": "passed", "retired": "partial"}}')
    progress.save("other", "failed")
    expected = {"shuffle_after_batch": "passed", "retired": "partial", "other": "failed"}
    assert progress.load() == expected


@pytest.mark.parametrize(
    "text", ["", '{"version": 1', "[]", '{"version": 1, "exercises": {"a": 3}}']
)
def test_a_damaged_file_is_set_aside_not_lost(text):
    write(text)
    with pytest.raises(progress.UnreadableProgress, match="damaged"):
        progress.load()
    progress.save("one", "passed")
    assert progress.load() == {"one": "passed"}
    assert [path.read_text() for path in progress.path().parent.glob("*.damaged-*")] == [text]


def test_a_newer_format_is_left_alone():
    write(json.dumps({"version": 99}))
    with pytest.raises(progress.UnreadableProgress, match="newer"):
        progress.save("one", "passed")
    assert json.loads(progress.path().read_text()) == {"version": 99}


def test_progress_follows_to_drive(tmp_path, monkeypatch):
    monkeypatch.delenv("TFDATA_COURSE_HOME")
    monkeypatch.setattr(folders.platformdirs, "user_data_dir", lambda name: tmp_path / "runtime")
    monkeypatch.setattr(folders, "_ON_DRIVE", tmp_path / "drive")
    progress.save("one", "passed")
    (tmp_path / "drive").mkdir()
    progress.save("two", "failed")
    stored = json.loads((tmp_path / "drive" / "progress.json").read_text())
    assert stored["exercises"] == {"one": "passed", "two": "failed"}
