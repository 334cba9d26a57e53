"""Commands run as printed in JupyterLab's terminal, whatever the shell's start-up files do."""

import json
import os
import re
import sys
import sysconfig
import time
import urllib.request
from pathlib import Path

import pytest
import websocket

from tests import browser
from tfdata_course import folders

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="types into bash")]
PROGRAMS = ["tfdata-course", "nbgrader", "jupyter", "python", "pip"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Its start-up files put another Python's programs first, as conda and pyenv do."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "other").mkdir()
    for name in PROGRAMS:
        (folder / "other" / name).write_text("#!/bin/sh\necho the wrong program; exit 1\n")
        (folder / "other" / name).chmod(0o755)
    for name in (".bashrc", ".profile"):
        (folder / name).write_text('PATH="$HOME/other:/usr/bin:/bin"\nalias mine="echo kept"\n')
    return folder


@pytest.fixture(scope="module")
def run(home):
    """Types a command into a new terminal. Returns what was shown, once it has ended well."""
    arguments = ["-c", "from tfdata_course.cli import app; app()", "lab", "mon cours é"]
    # The last two keep pip from changing the environment that the tests run in.
    variables = {"HOME": str(home), "PATH": os.defpath, "PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def run(command):
        with direct.open(f"{address}/api/terminals?token={token}", b"{}") as response:
            name = json.load(response)["name"]
        url = f"{address.replace('http', 'ws')}/terminals/websocket/{name}?token={token}"
        socket = websocket.create_connection(url, timeout=180, http_no_proxy=["*"])
        socket.send(json.dumps(["stdin", f'{command}; echo "status=$?."\r']))
        shown, deadline = "", time.monotonic() + 180
        while not (status := re.search(r"status=(\d+)\.", shown)):
            assert time.monotonic() < deadline, shown
            kind, text, *_ = json.loads(socket.recv())
            shown += text if kind == "stdout" else ""
        socket.close()
        assert status[1] == "0", shown
        return shown

    with browser.server(arguments, home, home, **variables) as link:
        address, token = link[1], link[2]
        yield run


def test_the_start_pages_commands_run(run, home):
    page = (folders.course_root() / "notebooks/src/00_start.md").read_text("utf-8")
    commands = re.findall(r"`(tfdata-course [^`]+)`", page)
    assert len(commands) >= 2
    for command in commands:
        run(command)
    assert list(home.glob("mon cours é/exercises/03_shuffling.before-*"))


def test_restore_finds_the_open_folder_from_anywhere(run):
    assert "mon cours é/exercises/04_" in run("cd / && tfdata-course restore 04")


def test_the_courses_programs_come_first_and_own_settings_stay(run):
    for name in ("tfdata-course", "nbgrader", "jupyter", "python"):
        assert f"{sysconfig.get_path('scripts')}/{name}" in run(f"command -v {name}")
    assert "kept" in run("mine")


@pytest.mark.parametrize("source", ["07_files.py", "trace_viewer.py"])
def test_a_lessons_advice_installs_into_the_courses_environment(run, source):
    if not (Path(sysconfig.get_path("scripts")) / "pip").exists():
        pytest.skip("this environment has no pip; .ci/readme.py checks that the README's has")
    (path,) = folders.course_root().glob(f"[an]*/**/{source}")
    command = re.search(r'pip install( "[^"]+")+', path.read_text("utf-8"))[0]
    shown = run(command)
    assert "already satisfied" in shown and sys.prefix in shown
