"""Puts each student's attempt from a download into submitted/."""

import hashlib
import json
import shutil
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from nbformat import NotebookNode

from tfdata_course.classroom import attempts, contents, downloads, enrolment, platforms, submissions
from tfdata_course.classroom.attempts import Attempt
from tfdata_course.classroom.contents import Contents, Kind
from tfdata_course.classroom.course import Course
from tfdata_course.classroom.directory import Directory
from tfdata_course.classroom.downloads import File
from tfdata_course.classroom.platforms.base import Download, Owner, Platform
from tfdata_course.classroom.platforms.folders import Folders
from tfdata_course.classroom.submissions import RECEIPT_FILE, TIMESTAMP_FILE, Receipt
from tfdata_course.classroom.tables import Table
from tfdata_course.errors import UserError
from tfdata_course.folders import write_whole
from tfdata_course.marking.notebook_file import UnreadableNotebook


@dataclass(frozen=True)
class Options:
    zone: tzinfo | None = None
    platform: str = ""  # by default it is recognised
    worksheet: Table | None = None
    use_file_times: bool = False


@dataclass
class Placements:
    layout: str = ""
    times: str = ""
    placed: dict[str, str] = field(default_factory=dict)  # student: file
    unchanged: list[str] = field(default_factory=list)
    superseded: list[tuple[str, str]] = field(default_factory=list)  # file, why
    unplaced: list[tuple[str, str]] = field(default_factory=list)
    remarks: list[tuple[str, str]] = field(default_factory=list)  # student, what
    missing: list[str] = field(default_factory=list)


def import_download(course: Course, assignment: str, source: Path, options: Options) -> Placements:
    directory, template = Directory(enrolment.members(course)), course.template(assignment)
    if not directory.members:
        raise UserError("The class has no students yet. Give a class list with --roster.")
    earlier = submissions.receipts(course, assignment).values()
    if not options.zone and len(zones := {receipt.zone for receipt in earlier} - {""}) == 1:
        options = replace(options, zone=ZoneInfo(zones.pop()))
    originals = course.root / "originals" / assignment
    if originals.is_relative_to(source.resolve()):
        raise UserError("The download cannot be the class folder, or a folder that holds it.")
    with downloads.opened(source, options.zone) as files:
        wanted = [file for file in files if not downloads.is_litter(file)]
        download = Download(
            wanted, directory, assignment, options.zone, options.worksheet, options.use_file_times
        )
        allocator = _Allocator(download, template, options.platform)
        by_student, placements = allocator.by_student(), allocator.placements
        _keep_original(source, files, originals)
        from_platform = _had_platform_times(originals, placements.layout)
        for student, theirs in sorted(by_student.items()):
            path = course.notebook("submitted", assignment, student)
            if from_platform and not path.parent.exists():
                theirs = list(map(_remark_if_untimed, theirs))
            _take(path, student, theirs, template, originals, placements)
    present = set(course.students_in("submitted", assignment))
    placements.missing = sorted(directory.members.keys() - present)
    return placements


def _had_platform_times(originals: Path, layout: str) -> bool:
    """Leaves a mark, since a download of which nothing was placed leaves no receipt."""
    mark = originals / ".from-a-platform"
    if layout != Folders.name:
        mark.touch()
    return mark.exists()


def _remark_if_untimed(attempt: Attempt) -> Attempt:
    if attempt.submitted or attempt.receipt.platform != attempts.BY_HAND:
        return attempt
    return attempt.having(
        note="Placed by hand, so it is not known whether it was late. To keep that, import it "
        "under the platform's own name for it, inside the folder named by id."
    )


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


class _Allocator:
    """Sorts a download's files by student."""

    def __init__(self, download: Download, template: NotebookNode, platform: str) -> None:
        self._download, self._template, self._plain = download, template, Folders(download)
        readers = {name: kind(download) for name, kind in platforms.PLATFORMS.items()}
        self._layout = readers.get(platform) or platforms.recognise(download, [*readers.values()])
        others = [] if platform else [r for r in readers.values() if r is not self._layout]
        self._readers = [r for r in (self._layout, *others) if not isinstance(r, Folders)]
        self.placements = Placements(self._layout.name, self._layout.times())

    def by_student(self) -> dict[str, list[Attempt]]:
        files = self._download.files
        found: dict[str, list[Attempt]] = defaultdict(list)
        receipts: dict[str, list[Attempt]] = defaultdict(list)
        stamps = {f.path.parent: f for f in files if f.path.name == TIMESTAMP_FILE}
        for file in files:
            if file.path.name in (TIMESTAMP_FILE, RECEIPT_FILE, "submission_secret.txt"):
                continue
            platform, owner = self._owner(file)
            is_platforms = self._layout.is_own_file(file)
            if owner.problem:
                if not is_platforms:
                    self.placements.unplaced.append((str(file.path), file.refusal or owner.problem))
                continue
            # In a platform's download, a timestamp.txt is one that the student uploaded.
            if platform is self._plain and (stamp := stamps.get(file.path.parent)):
                time = submissions.parse_timestamp(_content(stamp)[0])
                unclear = f"Its {TIMESTAMP_FILE} holds no clear date, so lateness is unknown."
                owner = replace(owner, submitted=time, note="" if time else unclear)
            for each in downloads.unpacked(file, self._download.zone):
                attempt = self._attempt(each, platform, owner, is_platforms)
                for student in owner.ids:
                    (receipts if is_platforms else found)[student].append(attempt)
        # A platform's receipt stands only for an attempt that has no file.
        for student, theirs in receipts.items():
            times = {attempt.submitted for attempt in found[student]}
            found[student] += [each for each in theirs if each.submitted not in times]
        return found

    def _owner(self, file: File) -> tuple[Platform, Owner]:
        named = ((reader, reader.owner(file)) for reader in self._readers)
        platform, owner = next(
            ((p, o) for p, o in named if o and (o.is_likely or p is self._layout)),
            (self._plain, self._plain.owner(file)),
        )
        folders = file.path.parts[: -1 if platform is self._plain else owner.depth]
        if not (by_hand := self._plain.folder_owner(folders)):
            if platform.name != self._layout.name:
                why = "it is not named like the rest of this download; import it separately"
                owner = replace(owner, problem=why)
            return platform, owner
        if platform is self._plain:
            return platform, owner
        if not owner.problem and not owner.ids & by_hand.ids:
            why = f"its folder says {min(by_hand.ids)} and its name says {min(owner.ids)}"
            return platform, replace(owner, problem=f"{why}; rename one")
        return platform, replace(
            owner, ids=by_hand.ids, problem=by_hand.problem, account="", note=""
        )

    def _attempt(self, file: File, platform: Platform, owner: Owner, is_platforms: bool) -> Attempt:
        content, refusal = _content(file)
        found = contents.of(self._template, file.full_path.name, content)
        if refusal or is_platforms:
            found = Contents(Kind.NOTHING, refusal.removeprefix("it ") or "is only a receipt")
        if not found.kind and not is_platforms:
            self.placements.unplaced.append(
                (str(file.full_path), refusal or f"it {found.description}")
            )
        digest = attempts.digest(content if found.kind else b"")
        receipt = Receipt(
            str(file.full_path),
            owner.upload,
            file.saved,
            late=owner.late,
            note=owner.note,
            platform=platform.name.lower(),
            account=owner.account,
            by_name=owner.by_name,
            group=self._download.directory.group_of(owner.ids),
            zone=getattr(self._download.zone, "key", ""),
            digest=attempts.digest(content),
        )
        return Attempt(receipt, owner.submitted, found, digest, file.read)


def _content(file: File) -> tuple[bytes, str]:
    try:
        return b"" if file.refusal else file.read(), file.refusal
    except UnreadableNotebook as error:
        return b"", str(error)


def _take(
    path: Path,
    student: str,
    theirs: list[Attempt],
    template: NotebookNode,
    originals: Path,
    placements: Placements,
) -> None:
    old = attempts.placed_in(path.parent, template)
    accounts = {each.receipt.account for each in theirs} - {""}
    if old and old.receipt.account and accounts - {old.receipt.account}:
        if any(each.receipt.by_name for each in theirs):
            accounts.add(old.receipt.account)
        elif old.receipt.by_name:
            old = None  # it was a namesake's
    if len(accounts) > 1:
        why = f"two people of this name sent work, and either could be {student}"
        cure = "enrol both, or put it in a folder named by id"
        placements.unplaced += [(each.receipt.origin, f"{why}; {cure}") for each in theirs]
        return
    new = attempts.choose(theirs)
    if not new.contents.kind:
        new = new.having(note=f"The upload {new.name} {new.contents.description}.")
    placements.superseded += [
        (each.receipt.origin, f"{new.receipt.origin} is preferred")
        for each in theirs
        if each.contents.kind and each.digest != new.digest
    ]
    final, why = attempts.against_placed(new, old) if old else (new, "")
    seen = [each.receipt for each in (*theirs, *filter(None, [old]))]
    if (last := max(max(r.upload, r.last_upload) for r in seen)) > final.receipt.upload:
        final = final.having(last_upload=last)
    if old and final.digest == old.digest:
        placements.unchanged.append(student)
        if why and new.contents.kind:
            placements.superseded.append((new.receipt.origin, why))
        if final != old:
            _write_facts(path.parent, final)
    else:
        _replace(path, final, originals / "replaced" / student)
        if final.contents.kind:
            placements.placed[student] = new.receipt.origin
    if final.receipt.doubt:
        placements.remarks.append((student, f"{final.receipt.doubt} The grade will be held."))
    if final.receipt.note:
        placements.remarks.append((student, final.receipt.note))


def _replace(path: Path, attempt: Attempt, replaced: Path) -> None:
    """An upload that is no notebook leaves only its receipt, so that it is flagged."""
    content = attempt.read() if attempt.contents.kind else None
    if path.parent.exists():
        replaced.mkdir(parents=True, exist_ok=True)
        shutil.move(path.parent, replaced / datetime.now(UTC).strftime("%Y%m%dT%H%M%S%f"))
    _write_facts(path.parent, attempt)
    if content is not None:
        write_whole(path, content)


def _write_facts(folder: Path, attempt: Attempt) -> None:
    write_whole(folder / RECEIPT_FILE, json.dumps(asdict(attempt.receipt), indent=1).encode())
    if attempt.submitted and attempt.submitted != submissions.timestamp_in(folder):
        write_whole(folder / TIMESTAMP_FILE, f"{attempt.submitted} UTC".encode())
