"""The set-up cell, against a mock of Colab and of pip. .ci/colab runs it with the real pip."""

import importlib.util
import pathlib
import subprocess
import sys
import types

import pytest

from tfdata_course.authoring import standalone

WHEEL = "tfdata_course-0.1.0-py3-none-any.whl"


@pytest.fixture
def installs(monkeypatch, tmp_path):
    sources = []

    def pip(command, **_):
        sources.append(command[-1])
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", pip)
    monkeypatch.chdir(tmp_path)
    return sources


@pytest.fixture
def missing(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)


@pytest.fixture
def uploads(monkeypatch, tmp_path):
    asked = []

    def upload():
        asked.append(WHEEL)
        pathlib.Path(WHEEL).touch()
        return {WHEEL: b""}

    def mount(path):
        pathlib.Path(path, "MyDrive").mkdir(parents=True, exist_ok=True)

    for name, members in {"": {}, ".files": {"upload": upload}, ".drive": {"mount": mount}}.items():
        monkeypatch.setitem(sys.modules, f"google.colab{name}", types.SimpleNamespace(**members))
    return asked


def run_cell(source="", keep=False):
    code = standalone.setup_cell(source).source.replace("/content/", f"{pathlib.Path.cwd()}/")
    exec(code.replace("KEEP_ON_DRIVE = False", f"KEEP_ON_DRIVE = {keep}"), {})


def test_it_does_nothing_when_the_course_is_there(installs, capsys):
    run_cell("https://example.org/course.git")
    assert installs == [] and capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("setting", "installed"),
    [
        ("https://example.org/course.git", "git+https://example.org/course.git"),
        ("git+https://example.org/course@v1", "git+https://example.org/course@v1"),
        (f"https://example.org/{WHEEL}", f"https://example.org/{WHEEL}"),
    ],
)
def test_it_installs_from_the_setting(installs, missing, setting, installed):
    run_cell(setting)
    assert installs == [installed]


def test_an_upload_warns_that_progress_will_be_lost(installs, missing, uploads, capsys):
    run_cell()
    assert installs[0].endswith(WHEEL) and "progress will be lost" in capsys.readouterr().out


def test_drive_keeps_the_upload_for_the_next_runtime(installs, missing, uploads, capsys):
    run_cell(keep=True)
    pathlib.Path(WHEEL).unlink()
    run_cell(keep=True)
    assert len(uploads) == 1 and installs[1].endswith(WHEEL)
    assert "lost" not in capsys.readouterr().out


def test_drive_can_be_turned_on_after_the_install(installs, uploads, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "find_spec", lambda name: None)
        run_cell()
    run_cell(keep=True)
    assert len(installs) == 1 and (tmp_path / "drive/MyDrive/tfdata-course" / WHEEL).exists()


def test_a_renamed_wheel_is_installed_and_kept_under_its_own_name(installs, missing, uploads):
    pathlib.Path(WHEEL.replace(".whl", " (1).whl")).touch()
    run_cell(keep=True)
    assert installs[0].endswith(WHEEL)
    assert [path.name for path in pathlib.Path("drive").rglob("*.whl")] == [WHEEL]


def test_a_file_that_pip_refuses_is_not_kept(installs, missing, uploads, monkeypatch):
    refusal = subprocess.CompletedProcess([], 1, stderr=b"not a wheel")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: refusal)
    with pytest.raises(SystemExit, match="not a wheel"):
        run_cell(keep=True)
    assert not list(pathlib.Path("drive").rglob("*.whl"))


def test_elsewhere_it_says_what_it_needs(installs, missing):
    with pytest.raises(SystemExit, match="beside this notebook"):
        run_cell()


@pytest.mark.parametrize(
    ("source", "link"),
    [
        ("git+https://github.com/OWNER/REPO.git", "/github/OWNER/REPO/blob/main/a.ipynb"),
        ("https://github.com/OWNER/REPO@v2", "/github/OWNER/REPO/blob/v2/a.ipynb"),
        (f"https://github.com/OWNER/REPO/releases/download/v1/{WHEEL}", "/OWNER/REPO/blob/main/"),
    ],
)
def test_a_github_source_gets_a_badge(source, link):
    assert link in standalone.badge(source, "a.ipynb")
    assert standalone.badge("", "a.ipynb") == ""
