"""One module for each course platform: whose file a name stands for, and what it takes back."""

from collections import Counter

from tfdata_course.classroom.platforms.base import Download, Platform
from tfdata_course.classroom.platforms.blackboard import Blackboard
from tfdata_course.classroom.platforms.brightspace import Brightspace
from tfdata_course.classroom.platforms.canvas import Canvas
from tfdata_course.classroom.platforms.folders import Folders
from tfdata_course.classroom.platforms.gradescope import Gradescope
from tfdata_course.classroom.platforms.moodle import Moodle

# Those whose names are hardest to type by chance come first.
PLATFORMS: dict[str, type[Platform]] = {
    platform.name.lower(): platform
    for platform in (Gradescope, Moodle, Blackboard, Brightspace, Canvas, Folders)
}


def recognise(download: Download, readers: list[Platform]) -> Platform:
    """The platform that named most of the files. The last of `readers` is for plain folders."""
    *platforms, plain = readers
    assert isinstance(plain, Folders)
    votes: Counter[Platform] = Counter()
    voted = set()
    for file in download.files:
        named = [(o.depth, p) for p in platforms if (o := p.owner(file)) and o.is_likely]
        depth, platform = min(named, key=lambda pair: pair[0], default=(1, plain))
        sender = file.path.parts[: depth + 1]  # many files in one folder are one vote
        is_by_hand = plain.folder_owner(file.path.parts[:-1][: depth if named else None])
        if sender not in voted and not is_by_hand:
            voted.add(sender)
            votes[platform] += not any(p.is_own_file(file) for p in platforms) or bool(named)
    return max(readers, key=lambda reader: votes[reader]) if votes.total() else plain
