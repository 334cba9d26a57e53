"""Makes a release's stored files by using it: python -m tests.released.record_formats NAME"""

import json
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import nbclient
import nbformat

import tfdata_course as course
from tests.released import public
from tests.released.record_interface import SOURCE, guide_code

CHAPTER = "03_shuffling"
NOTEBOOK = f"exercises/{CHAPTER}.ipynb"
QUESTION = "sorted_file_question"
RIGHT = """def training_batches(examples, num_examples, batch_size):
    return examples.shuffle(num_examples).batch(batch_size)"""
WRONG = """def paired_batches(images, labels, num_examples, batch_size):
    images = images.shuffle(num_examples)
    return tf.data.Dataset.zip(images, labels).shuffle(num_examples).batch(batch_size)"""
WASTEFUL = """def mixed_batches(paths, load, num_examples, batch_size):
    return paths.map(load).shuffle(num_examples).batch(batch_size)"""
ROSTER = """id,first_name,last_name,email,lms_user_id
alee,Ann,Lee,ann.lee@example.org,11
bmuller,Björn,Müller,bjorn@example.org,12
cdiaz,Cruz,Diaz,cruz@example.org,13
dkim,Dae,Kim,dae@example.org,14
"""
MANUAL_MARKS = [
    ("alee", QUESTION, QUESTION, 1.5, "Right about the buffer; say how to mix on disk."),
    ("bmuller", QUESTION, QUESTION, 0, "Missing. Come to office hours."),
    ("bmuller", "tiny_buffer-check", "tiny_buffer", 5, "Appeal upheld in part."),
]
_PICTURE = re.compile(rb"iVBORw0KGgo[A-Za-z0-9+/=]+")
_ONE_PIXEL = (
    b"iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADU"
    b"lEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


def answered(path, **answers):
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        cell.source = answers.get(cell.metadata.get("nbgrader", {}).get("grade_id"), cell.source)
    return notebook


def make_working_folder(folder):
    """A learner answers three exercises, runs the notebook, and opens the course again."""
    public.run("lab", folder, "--copy-only")
    answers = {"shuffle_after_batch": RIGHT, "zip_shuffled": WRONG, "tiny_buffer": WASTEFUL}
    notebook = answered(folder / NOTEBOOK, **answers)
    nbformat.write(nbclient.execute(notebook, record_timing=False), folder / NOTEBOOK)
    public.run("lab", folder, "--copy-only")
    for path in folder.glob("*/*.ipynb"):
        if path.relative_to(folder).as_posix() != NOTEBOOK and path.stem != "00_start":
            path.unlink()
    return {
        "progress": {k: v for k, v in course.progress().items() if v != "not_attempted"},
        "edited": NOTEBOOK,
        "check": json.loads(public.run("check", "--json", NOTEBOOK, inside=folder, status=1)),
    }


def make_class(folder):
    """One short assignment with an exercise of the instructor's own, graded and partly marked."""

    def run(*words):
        return public.run("class", *words, inside=folder)

    public.run("class", "init", folder, "--chapter", CHAPTER)
    config = folder / "nbgrader_config.py"
    config.write_text(config.read_text().replace("# c.LateSubmission", "c.LateSubmission"))
    drops = [f"--drop={id_}" for id_ in ("zip_shuffled", "repeat_before_shuffle", "leaky_split")]
    run("edit", CHAPTER, *drops, "--points", "tiny_buffer=6")
    definition, own_answer = guide_code()[:2]
    (folder / "one_class.py").write_text(definition)
    (folder / "one_class_answer.py").write_text(own_answer)
    run("add-exercise", CHAPTER, "one_class.py", "one_class_answer.py")
    run("due", CHAPTER, "2027-02-01T17:00+01:00")

    released = folder / "release" / CHAPTER / f"{CHAPTER}.ipynb"
    essay = {QUESTION: "They will all be of one class."}
    work = answered(released, shuffle_after_batch=RIGHT, one_class=own_answer, **essay)
    with zipfile.ZipFile(folder.parent / "canvas.zip", "w") as download:
        download.writestr("leeann_LATE_11_1000_x.ipynb", nbformat.writes(work))
    (folder / "roster.csv").write_text(ROSTER, "utf-8")
    run("import", CHAPTER, "../canvas.zip", "--roster", "roster.csv")
    for student, work in (
        ("bmuller", answered(released, shuffle_after_batch=RIGHT, tiny_buffer=WASTEFUL)),
        ("cdiaz", answered(released, shuffle_after_batch=RIGHT, **essay)),
    ):
        (handed_in := folder.parent / "by-hand" / student).mkdir(parents=True)
        nbformat.write(work, handed_in / "answers.ipynb")
        (handed_in / "timestamp.txt").write_text("2027-02-02 09:00:00 UTC")
    run("import", CHAPTER, "../by-hand")
    run("extend", CHAPTER, "bmuller", "--days", 2)
    run("grade", "--seed", public.SEED)

    with public.gradebook(folder) as book:  # what Formgrader does
        for student, graded, commented, score, comment in MANUAL_MARKS:
            grade = book.find_grade(graded, CHAPTER, CHAPTER, student)
            grade.manual_score, grade.needs_manual_grade = score, False
            book.find_comment(commented, CHAPTER, CHAPTER, student).manual_comment = comment
        book.db.commit()
    exports = {layout: public.export(folder, layout) for layout in ("csv", "canvas", "moodle")}
    (folder / "exported.csv").unlink()
    shutil.rmtree(folder / "originals")
    return {"assignment": CHAPTER, "marks": public.marks(folder), "exports": exports}


def pack(folder, target):
    """A zip, because grades rest on the files' exact bytes. Pictures shrink to one pixel."""
    with zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            if "__pycache__" in path.parts or path.name == ".lock":
                continue
            content = path.read_bytes()
            if path.suffix == ".ipynb":
                content = _PICTURE.sub(_ONE_PIXEL, content)
            elif path.suffix == ".py":  # the students' configuration names the exchange
                content = content.replace(bytes(folder.parent), b"/srv")
            for place in (tempfile.gettempdir(), Path.home(), SOURCE, sys.prefix):
                assert f"{place}/".encode() not in content, f"{path} names {place}"
            archive.writestr(path.relative_to(folder.parent).as_posix(), content)


def main(name):
    release = public.HERE / name
    if (release / "expected.json").exists():
        sys.exit(f"{release} has its files, and a release's record is never rewritten.")
    release.mkdir(exist_ok=True)
    course.setup()
    with tempfile.TemporaryDirectory() as scratch, public.own_home(scratch):
        scratch = Path(scratch).resolve()
        expected = make_working_folder(scratch / "work") | make_class(scratch / "class")
        pack(scratch / "work", release / "work.zip")
        pack(scratch / "class", release / "class.zip")
        shutil.copy(scratch / "progress.json", release)
    (release / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
