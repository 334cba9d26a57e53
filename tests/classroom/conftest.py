import zipfile
from datetime import datetime, timedelta

import pytest

from tests.classroom import toy


@pytest.fixture
def room(tmp_path):
    return toy.Class(tmp_path / "my class")


@pytest.fixture
def bring(room, tmp_path):
    """Imports a zip of `{name: content}`, or of `{(name, seconds after noon): content}`."""

    def run(files, *options, roster=toy.ROSTER, status=0):
        (tmp_path / "roster.csv").write_text(roster, encoding="utf-8")
        with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
            for key, content in files.items():
                name, seconds = key if isinstance(key, tuple) else (key, 0)
                time = datetime(2027, 2, 1, 12) + timedelta(seconds=seconds)
                info = zipfile.ZipInfo(name, time.timetuple()[:6])
                archive.writestr(info, toy.as_bytes(content), zipfile.ZIP_DEFLATED)
        words = [tmp_path / "download.zip", "--roster", tmp_path / "roster.csv", *options]
        return room.run("import", toy.NAME, *words, status=status)

    return run
