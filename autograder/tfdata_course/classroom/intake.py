"""Puts each student's latest attempt from a download into submitted/."""

import hashlib
import json
import shutil
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path

from nbformat import NotebookNode

from tfdata_course.classroom import downloads, roster, submissions
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.downloads import File
from tfdata_course.classroom.platforms import OWNER_RULES
from tfdata_course.classroom.submissions import RECEIPT_FILE, TIMESTAMP_FILE, Receipt
from tfdata_course.errors import UserError
from tfdata_course.folders import write_whole
from tfdata_course.marking.notebook_file import UnreadableNotebook, parse

_LITTER = {"__MACOSX", ".ipynb_checkpoints", ".DS_Store", "Thumbs.db", TIMESTAMP_FILE}


@dataclass
class Placements:
    placed: dict[str, str] = field(default_factory=dict)  # student: file
    unchanged: list[str] = field(default_factory=list)
    superseded: list[str] = field(default_factory=list)
    unplaced: list[tuple[str, str]] = field(default_factory=list)  # file, why
    missing: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Attempt:
    file: File
    receipt: Receipt
    submitted: datetime | None


class _Unplaced(Exception):
    pass


def enrol(course: Course, students: list[roster.Student]) -> None:
    """An empty cell leaves what the gradebook already knows."""
    with course.gradebook() as gradebook:
        for student in students:
            known = {name: value for name, value in asdict(student).items() if value}
            gradebook.update_or_create_student(known.pop("id"), **known)


def enrolled(course: Course) -> list[roster.Student]:
    with course.gradebook() as gradebook:
        return course.enrolled(gradebook)


def import_download(
    course: Course, assignment: str, source: Path, zone: tzinfo | None = None
) -> Placements:
    students, template, placements = enrolled(course), course.template(assignment), Placements()
    if not students:
        raise UserError("The class has no students yet. Give a class list with --roster.")
    originals = course.root / "originals" / assignment
    if originals.is_relative_to(source.resolve()):
        raise UserError("The download cannot be the class folder, or a folder that holds it.")
    with downloads.opened(source, zone) as files:
        _keep_original(source, files, originals)
        attempts = _attempts(files, roster.Directory(students), template, placements)
        for student, theirs in sorted(attempts.items()):
            *earlier, latest = sorted(theirs, key=lambda attempt: attempt.receipt.recency)
            placements.superseded += [str(attempt.file.path) for attempt in earlier]
            tied = [a for a in earlier if a.receipt.recency == latest.receipt.recency]
            if any(attempt.file.read() != latest.file.read() for attempt in tied):
                note = f"Several notebooks could be the latest; {latest.file.path.name} was taken."
                latest = replace(latest, receipt=replace(latest.receipt, note=note))
            _place(
                course.notebook("submitted", assignment, student),
                student,
                latest,
                originals,
                placements,
            )
    present = set(course.students_in("submitted", assignment))
    placements.missing = sorted(student.id for student in students if student.id not in present)
    return placements


def _keep_original(source: Path, files: list[File], originals: Path) -> None:
    if source.is_dir():
        listing = repr([(str(file.path), file.size, file.saved) for file in files])
        digest = hashlib.sha256(listing.encode()).hexdigest()
    else:
        with source.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    kept = originals / f"{digest[:10]}-{source.resolve().name}"
    if kept.exists():
        return
    draft = kept.with_name(f".{kept.name}.draft")
    originals.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(source, draft, symlinks=True)
    else:
        shutil.copy2(source, draft)
    draft.replace(kept)


def _attempts(
    files: list[File], directory: roster.Directory, template: NotebookNode, placements: Placements
) -> dict[str, list[_Attempt]]:
    stamps = {f.path.parent: f for f in files if f.path.name == TIMESTAMP_FILE and not f.refusal}
    # Files that all bear one time were stamped when the download was made.
    times = [file.saved for file in files]
    times_are_real = bool(times) and max(times) - min(times) > 10
    attempts = defaultdict(list)
    for file in files:
        if not file.refusal and _LITTER & set(file.path.parts):
            continue
        try:
            if file.refusal or not _is_notebook(file):
                raise _Unplaced(file.refusal or "it is not a notebook")
            student, attempt = _identify(file, directory, times_are_real)
            if submissions.is_other_work(template, file.read()):
                raise _Unplaced("it has none of this assignment's exercises")
            stamp = stamps.get(file.path.parent)
            if stamp and (submitted := submissions.parse_timestamp(stamp.read())):
                saved = submitted.replace(tzinfo=UTC).timestamp()
                attempt = _Attempt(file, replace(attempt.receipt, saved=saved), submitted)
            attempts[student].append(attempt)
        except (_Unplaced, UnreadableNotebook) as error:
            placements.unplaced.append((str(file.path), str(error)))
    return attempts


def _is_notebook(file: File) -> bool:
    """Browsers save one as .json or .ipynb.txt. A damaged one can be known only by its name."""
    try:
        parse(file.read())
    except UnreadableNotebook:
        return file.path.suffix.lower() == ".ipynb"
    return True


def _identify(file: File, directory: roster.Directory, time_is_real: bool) -> tuple[str, _Attempt]:
    owner = next(filter(None, (rule(file.path, directory) for rule in OWNER_RULES)), None)
    if not owner or not owner.ids:
        raise _Unplaced("its name matches nobody on the roster")
    if len(owner.ids) > 1:
        fits = " and ".join(sorted(owner.ids))
        raise _Unplaced(f"its name fits {fits}; put it in a folder named by id")
    copy, submitted = submissions.copy_number(file.path.name), None
    receipt = Receipt(str(file.path), owner.upload, saved=file.saved, copy=copy, late=owner.late)
    if owner.dated and time_is_real and file.saved:
        submitted = datetime.fromtimestamp(file.saved, UTC).replace(tzinfo=None)
    return next(iter(owner.ids)), _Attempt(file, receipt, submitted)


def _is_older(attempt: _Attempt, folder: Path) -> bool:
    new, old = attempt.receipt, submissions.receipt_in(folder)
    if old and old.upload and new.upload:
        return new.upload < old.upload
    if stamp := submissions.timestamp_in(folder):
        return new.saved < stamp.replace(tzinfo=UTC).timestamp() - 1
    return old is not None and (new.saved, new.copy) < (old.saved, old.copy)


def _place(
    path: Path, student: str, attempt: _Attempt, originals: Path, placements: Placements
) -> None:
    folder, content = path.parent, attempt.file.read()
    if path.is_file() and path.read_bytes() == content:
        placements.unchanged.append(student)  # and it keeps its first time and late mark
        return
    if _is_older(attempt, folder):
        placements.superseded.append(str(attempt.file.path))
        return
    if folder.exists():
        replaced = originals / "replaced" / student / datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f")
        replaced.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, replaced)
    write_whole(folder / RECEIPT_FILE, json.dumps(asdict(attempt.receipt), indent=1).encode())
    if attempt.submitted:
        write_whole(folder / TIMESTAMP_FILE, f"{attempt.submitted} UTC".encode())
    write_whole(path, content)
    placements.placed[student] = str(attempt.file.path)
