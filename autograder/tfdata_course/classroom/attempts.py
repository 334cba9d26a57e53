"""Which of a student's attempts counts: in one download, and against what was placed before."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from nbformat import NotebookNode

from tfdata_course.classroom import contents, submissions
from tfdata_course.classroom.contents import Clues, Contents, Kind
from tfdata_course.classroom.submissions import Receipt
from tfdata_course.classroom.tables import key

BY_HAND = "folders"
_TIMED_APART = "moodle"  # its times come in a second file, which may be older or newer
_CHOOSE = "To choose one, import it from a folder named by id."


@dataclass(frozen=True)
class Attempt:
    receipt: Receipt
    submitted: datetime | None
    contents: Contents
    digest: str  # of what `read` gives, which after a fix is not the upload
    read: Callable[[], bytes]

    @property
    def name(self) -> str:
        if self.receipt.is_fixed:
            return "the file placed by hand"
        return PurePosixPath(self.receipt.origin).name or "the earlier file"

    @property
    def clues(self) -> Clues:
        return Clues.of(PurePosixPath(self.receipt.origin), self.receipt.saved)

    @property
    def last_sent(self) -> float:
        first = self.submitted.replace(tzinfo=UTC).timestamp() if self.submitted else 0
        return max(first, self.receipt.resent)

    def having(self, **changes: object) -> "Attempt":
        return replace(self, receipt=replace(self.receipt, **changes))  # type: ignore[arg-type]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def placed_in(folder: Path, template: NotebookNode) -> Attempt | None:
    if not folder.is_dir():
        return None
    submission, receipt = submissions.read(folder, template), submissions.receipt_in(folder)
    content, stamp = submission.content, submission.timestamp
    if not receipt:
        receipt = Receipt(saved=stamp.replace(tzinfo=UTC).timestamp() if stamp else 0)
    found = contents.of(template, ".ipynb", content)
    if found.kind and receipt.digest not in ("", digest(content)):  # edited where it lies
        receipt = replace(receipt, is_fixed=True)
    return Attempt(receipt, stamp, found, digest(content), lambda: content)


def _platform_order(a: Attempt, b: Attempt) -> float | None:
    """Above 0 if `a` is the later. None if no platform says."""
    if a.submitted and b.submitted and (gap := int(a.last_sent - b.last_sent)):
        return gap
    if a.receipt.upload and b.receipt.upload:
        return a.receipt.upload - b.receipt.upload
    return 0 if a.submitted and b.submitted else None


def _is_after(a: Attempt, b: Attempt) -> bool:
    order = _platform_order(a, b)
    return order > 0 if order else a.clues.is_after(b.clues)


def choose(attempts: list[Attempt]) -> Attempt:
    """Of one download's files. Answers go before a later file that has none."""
    usable = [each for each in attempts if each.contents.kind]
    by_hand = [each for each in usable if each.receipt.platform == BY_HAND]
    uploads = [each for each in attempts if each.receipt.platform != BY_HAND]
    if by_hand and uploads:
        return _standing_in(choose(by_hand), choose(uploads))
    kind = max(each.contents.kind for each in attempts)
    best = [each for each in attempts if each.contents.kind == kind]
    chosen, rivals = contents.latest(best, _is_after)
    rivals += [each for each in best if _sent_together(each, chosen)]
    if kind > Kind.STARTER and (others := [r for r in rivals if r.digest != chosen.digest]):
        return chosen.having(
            doubt=f"Nothing shows whether {chosen.name}, which was run, or {others[0].name} "
            f"is meant. {_CHOOSE}"
        )
    for other in attempts:
        chosen = _preferred(chosen, other, _is_after(other, chosen), _is_after(chosen, other))
    for twin in best:
        if twin.digest == chosen.digest:
            chosen = _sent_twice(chosen, twin)
    return chosen


def _sent_together(a: Attempt, b: Attempt) -> bool:
    """Canvas's download has only the last attempt, so two names in it are one submission."""
    names = {re.sub(r".*?_\d+_\d+_|-\d+(?=\.\w+$)", "", each.name) for each in (a, b)}
    return a.receipt.platform == b.receipt.platform == "canvas" and len(names) > 1


def _sent_twice(one: Attempt, twin: Attempt) -> Attempt:
    """Sending a file again does not make it late, but puts it after what came between."""
    times = [each.submitted for each in (one, twin) if each.submitted]
    was_resent = len(set(times)) > 1
    return replace(
        one.having(
            late=one.receipt.late and twin.receipt.late,
            upload=max(one.receipt.upload, twin.receipt.upload),
            resent=max(one.last_sent, twin.last_sent) if was_resent else one.receipt.resent,
        ),
        submitted=min(times) if one.submitted else None,
    )


def _preferred(chosen: Attempt, other: Attempt, is_later: bool, is_earlier: bool) -> Attempt:
    """`chosen`, with what a marker should know about the file that it was preferred to."""
    mine, theirs = chosen.contents, other.contents
    if lost := mine.kind == theirs.kind and sorted(theirs.answered - mine.answered):
        doubt = f"{other.name} was not graded, and only it answers {', '.join(lost)}. {_CHOOSE}"
        return chosen.having(doubt=chosen.receipt.doubt or doubt)
    if theirs.kind == mine.kind or is_earlier:
        return chosen
    remark = f"{other.name} was not graded: it {theirs.description}."
    if theirs.kind >= Kind.DAMAGED or mine.kind == Kind.STARTER:  # the real work may be there
        return chosen.having(doubt=chosen.receipt.doubt or remark)
    return _remarking(chosen, f"The later file {remark}") if is_later else chosen


def _remarking(attempt: Attempt, remark: str) -> Attempt:
    note = attempt.receipt.note
    return (
        attempt
        if remark in note or len(note) > 500
        else attempt.having(note=f"{note} {remark}".strip())
    )


def _standing_in(fix: Attempt, upload: Attempt) -> Attempt:
    """A file placed by hand keeps the time, the late mark and the name of the upload."""
    known = {"digest": upload.receipt.digest or upload.digest, "doubt": fix.receipt.doubt}
    receipt = upload.having(is_fixed=True, note=fix.receipt.note, **known).receipt
    return replace(fix, receipt=receipt, submitted=fix.submitted or upload.submitted)


def against_placed(new: Attempt, old: Attempt) -> tuple[Attempt, str]:
    """What is to be there now and, if that is not `new`, why."""
    if new.contents.kind and new.digest == old.digest:
        return _refreshed(old, new), ""
    order = _platform_order(new, old)
    if why := _seen_before(new, old, order):
        return _refreshed(old, new), why

    if _changed_group(new.receipt, old.receipt):
        doubt = (
            f"They were in {old.receipt.group} when this was imported, and are now in "
            f"{new.receipt.group}. {_CHOOSE}"
        )
        return old if old.receipt.is_fixed else old.having(doubt=doubt), "their group has changed"

    is_fix, is_unordered = _is_fix(new, old, order), order is None
    if order is None:
        order = 1 if is_fix else _guessed_order(new.clues, old.clues)
    mine, theirs = new.contents.kind, old.contents.kind
    if mine < theirs and not (is_fix and mine == Kind.FUNCTIONS):
        why = f"it {new.contents.description}, so the earlier work stays"
        return _preferred(old, new, order >= 0, order < 0), why
    if order < 0 and mine == theirs:
        return old, "a later attempt is there already"
    if is_unordered and new.digest in old.receipt.replaced and mine:
        doubt = f"{new.name} came again after it was replaced, and nothing shows which counts."
        return old.having(doubt=doubt), "it was imported before"
    new = _standing_in(new, old) if is_fix else _preferred(new, old, order < 0, order >= 0)
    if order == 0 and not new.receipt.upload:
        remark = "This file differs from an earlier one with the same time."
        cure = "Download the zip and the worksheet together, and import them."
        new = _remarking(new, remark) if is_fix else new.having(doubt=f"{remark} {cure}")
    return new.having(replaced=sorted({*old.receipt.replaced, old.digest})), ""


def _changed_group(new: Receipt, old: Receipt) -> bool:
    return bool(new.group and old.group) and key(new.group) != key(old.group)


def _is_fix(new: Attempt, old: Attempt, order: float | None) -> bool:
    """Whether a person put `new` there, in place of an upload or to settle a doubt."""
    was = old.receipt
    if not new.contents.kind or order is not None:
        return bool(new.contents.kind) and order == 0 and new.receipt.platform != _TIMED_APART
    was_upload = old.submitted or was.upload or was.platform not in ("", BY_HAND)
    settles = was.doubt and not new.receipt.doubt
    return new.receipt.platform == BY_HAND and not new.submitted and bool(was_upload or settles)


def _is_same_upload(new: Receipt, old: Receipt) -> bool:
    return new.upload == old.upload if new.upload else new.origin == old.origin


def _seen_before(new: Attempt, old: Attempt, order: float | None) -> str:
    now, was = new.receipt, old.receipt
    # The first release kept no digest.
    is_known = now.digest == was.digest if was.digest else order == 0 and now.origin == was.origin
    if is_known and not now.is_fixed and (was.is_fixed or not was.digest):
        return "a file that was placed by hand stands in for it"
    is_no_later = order <= 0 if order is not None else now.platform == BY_HAND
    if new.digest in was.replaced and is_no_later:
        return "it was imported before, and has been replaced since"
    return ""


def _guessed_order(new: Clues, old: Clues) -> int:
    """Where nothing shows the new file to be older, being imported later makes it the later."""
    if new.dated and old.dated and new.dated != old.dated:
        return 1 if new.dated > old.dated else -1
    return -1 if (new.saved + 1, new.copy) < (old.saved, 0) or old.is_after(new) else 1


def _refreshed(old: Attempt, new: Attempt) -> Attempt:
    """The same work keeps its first time. The same upload can come with better facts."""
    was, now = old.receipt, new.receipt
    if not _is_same_upload(now, was):
        if new.digest != old.digest:
            return old
        if now.platform == BY_HAND and was.doubt:
            return old.having(doubt=now.doubt, is_fixed=True)
        if (new.submitted or now.upload) and not (old.submitted or was.upload):
            return new.having(replaced=was.replaced)
        if not _platform_order(new, old):
            return old
        is_later = _is_after(new, old) and now.platform == was.platform
        return _sent_twice(old.having(origin=now.origin) if is_later else old, new)
    is_retimed = new.submitted and int(new.last_sent) != int(old.last_sent)
    doubt = now.doubt or ("" if is_retimed else was.doubt)
    remarks = {} if was.is_fixed else {"note": now.note, "doubt": doubt}
    known = old.having(platform=now.platform, account=now.account, zone=now.zone, **remarks)
    if was.resent:  # what is known of this upload says nothing of the first
        return known
    return replace(known.having(late=now.late), submitted=new.submitted or old.submitted)
