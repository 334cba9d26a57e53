"""Invented students and a download in Canvas's layout, to practise on."""

import copy
import csv
import io
import json
import zipfile
from collections.abc import Collection
from typing import Any

from tfdata_course.classroom import enrolment, intake, roster
from tfdata_course.classroom.course import Course
from tfdata_course.folders import write_whole

_STUDENTS = ("Ada Right", "Ben Halfway", "Cleo Untouched", "Dev Colab", "Eve Endless", "Finn Cut")
_WITHOUT_NOTEBOOK = ("Gus Printed", "Hana Absent")


def with_answers(release: Any, master: Any, ids: Collection[str] | None = None) -> Any:
    """The handed-out notebook, with the reference answers to `ids`; by default to all."""
    notebook, answers = copy.deepcopy(release), _answer_cells(master)
    for id_, cell in _answer_cells(notebook).items():
        if ids is None or id_ in ids:
            cell["source"] = "".join(answers[id_]["source"]).partition("Rubric:")[0]
    return notebook


def _answer_cells(notebook: Any) -> dict[str, Any]:
    roles = ((cell["metadata"].get("nbgrader", {}), cell) for cell in notebook["cells"])
    return {role["grade_id"]: cell for role, cell in roles if role.get("solution")}


def _work(release: Any, master: Any) -> list[bytes]:
    ids = list(_answer_cells(master))
    right, colab, endless = (with_answers(release, master) for _ in range(3))
    colab.update(nbformat_minor=0, metadata={"colab": {"provenance": []}})
    colab["cells"].insert(0, {"cell_type": "code", "source": "!pip install -q tensorflow"})
    colab["cells"] = [{**cell, "metadata": {}, "id": None} for cell in colab["cells"]]
    cell = _answer_cells(endless)[ids[0]]
    cell["source"] = (
        "".join(cell["source"]) + "\n\n\nwhile True:\n    print('still trying ' * 1000)"
    )
    notebooks = [right, with_answers(release, master, ids[::2]), release, colab, endless]
    files = [json.dumps(notebook, indent=1).encode() for notebook in notebooks]
    return [*files, files[0][: len(files[0]) // 2]]


def add(course: Course, assignment: str) -> intake.Placements:
    """Writes demo/roster.csv and demo/submissions.zip, and imports them."""
    release, master = (
        json.loads(course.notebook(step, assignment).read_bytes()) for step in ("release", "source")
    )
    table, download = io.StringIO(), io.BytesIO()
    writer = csv.writer(table)
    writer.writerow(["id", "name", "email", "lms_user_id"])
    for number, name in enumerate([*_STUDENTS, *_WITHOUT_NOTEBOOK], 101):
        id_ = f"demo-{name.split()[0].lower()}"
        writer.writerow([id_, name, f"{id_}@example.org", number])
    with zipfile.ZipFile(download, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, (name, content) in enumerate(
            zip(_STUDENTS, _work(release, master), strict=True), 101
        ):
            late = "LATE_" if "Halfway" in name else ""
            sortable = "".join(reversed(name.lower().split()))
            archive.writestr(
                f"{sortable}_{late}{number}_{number + 9000}_{assignment}.ipynb", content
            )
        archive.writestr(f"printedgus_107_9107_{assignment}.pdf", b"Not a notebook.")

    folder = course.root / "demo"
    files = {"roster.csv": table.getvalue().encode(), "submissions.zip": download.getvalue()}
    for name, content in files.items():
        if not (folder / name).exists():
            write_whole(folder / name, content)
    enrolment.enrol(course, roster.read(folder / "roster.csv"))
    return intake.import_download(course, assignment, folder / "submissions.zip", intake.Options())
