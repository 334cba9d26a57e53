"""What a release stored still opens. A new format adds a case here, and changes no old one."""

import json

from tfdata_course import folders, workspace
from tfdata_course.classroom import submissions

NAME = "exercises/03_shuffling.ipynb"


def test_a_working_folder_of_format_1_is_refreshed(tmp_path):
    fingerprint = "dc8057920c6661625ced89985bd7e98dc2ca9fb6e0451a05e367bb9e9587836a"
    (tmp_path / "exercises").mkdir()
    (tmp_path / NAME).write_text('{"cells": [{"source": ["an older ", "version"]}]}')
    manifest = {"version": 1, "notebooks": {NAME: fingerprint}}
    (tmp_path / ".tfdata-course.json").write_text(json.dumps(manifest))
    assert workspace.update(tmp_path).refreshed == [NAME]
    assert (tmp_path / NAME).read_bytes() == (folders.course_root() / NAME).read_bytes()


def test_a_receipt_of_format_1_keeps_its_late_mark(tmp_path):
    (tmp_path / "import.json").write_text(
        '{"origin": "leeann_LATE_11_1000_x.ipynb", "upload": 1000, "saved": 1801483200.0, '
        '"copy": 0, "late": true, "note": "", "version": 1}'
    )
    receipt = submissions.receipt_in(tmp_path)
    assert (receipt.late, receipt.upload) == (True, 1000)
