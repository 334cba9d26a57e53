"""Other versions and set-ups of bubblewrap, each imitated by a script in front of the real one."""

import os
import shutil

import pytest

from tfdata_course.errors import UserError
from tfdata_course.marking import sandbox

BWRAP = shutil.which("bwrap")
pytestmark = pytest.mark.skipif(not BWRAP, reason="no bubblewrap")


@pytest.fixture
def imitate(tmp_path, monkeypatch):
    def forget():
        sandbox.available.cache_clear()
        sandbox._size_limit.cache_clear()

    def install(line):
        (tmp_path / "bwrap").write_text(f'#!/bin/sh\n{line}\nexec {BWRAP} "$@"\n')
        (tmp_path / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        forget()

    yield install
    forget()


def test_a_version_without_the_size_option_works(imitate):
    imitate('case " $* " in *" --size "*) echo "bwrap: Unknown option --size" >&2; exit 1;; esac')
    assert sandbox.available()


@pytest.mark.parametrize("restricted", [True, False])
def test_the_cure_is_named_where_apparmor_forbids_it(imitate, tmp_path, monkeypatch, restricted):
    imitate('echo "bwrap: setting up uid map: Permission denied" >&2; exit 1')
    (tmp_path / "switch").write_text(f"{restricted:d}\n")
    monkeypatch.setattr(sandbox, "_APPARMOR_SWITCH", tmp_path / "switch")
    with pytest.raises(UserError, match="Permission denied") as raised:
        sandbox.available()
    assert ("apparmor_parser" in str(raised.value)) == restricted
