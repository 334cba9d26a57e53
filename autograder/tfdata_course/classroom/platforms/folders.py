"""Plain folders and files, named after their students by people."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfdata_course.classroom.directory import Ids
from tfdata_course.classroom.downloads import File
from tfdata_course.classroom.platforms import base
from tfdata_course.classroom.platforms.base import Owner
from tfdata_course.classroom.tables import key

_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+")
_EXTENSIONS = re.compile(r"(?:\.ipynb)?(?:\.(?:txt|json|zip|pdf|py|html|docx))?$", re.IGNORECASE)
_GROUP_NUMBER = re.compile(r"(?:group|team)(\d+)")
_LONGEST_NAME = 8  # in words
# Beside a login, these are not the rest of somebody else's name.
_NOT_NAMES = re.compile(
    r".*\d.*|(?:answer|assignment|chapter|exercise|homework|solution|submission)s?|attempt|by|ch|"
    r"copy|draft|final|fix(?:ed)?|from|hw|lab|late|new|notebook|of|old|tfdata|updated|version|work"
)


class Folders(base.Platform):
    name = "Folders"

    @functools.cached_property
    def _named_in_groups(self) -> dict[Ids, set[Ids]]:
        found = defaultdict(set)
        for file in self.download.files:
            if (folder := self.folder_owner(file.path.parts[:-1])) and len(folder.ids) > 1:
                found[folder.ids].add(self._named_within(file, folder))
        return found

    def _named_within(self, file: File, folder: Owner) -> Ids:
        named = (self.file_owner(part) for part in file.path.parts)
        return next((o.ids for o in named if not o.problem and o.ids != folder.ids), Ids())

    def _in_group(self, file: File, group: Owner) -> Owner:
        """One file may bear the name of the member who sent it. Several are each member's own."""
        named = self._named_within(file, group)
        if named - group.ids:
            why = f"its name says {min(named)}, who is not in its folder's group; move it"
            return Owner(named | group.ids, why)
        is_own = named and len(self._named_in_groups[group.ids] - {Ids()}) > 1
        return Owner(named) if is_own else group

    def times(self) -> str:
        return "A time is taken only from a timestamp.txt beside the notebook."

    def owner(self, file: File) -> Owner:
        """The outermost part of the path that names someone decides."""
        if folder := self.folder_owner(file.path.parts[:-1]):
            is_group = len(folder.ids) > 1 and not folder.problem
            return self._in_group(file, folder) if is_group else folder
        *folders, own = map(self.file_owner, file.path.parts)
        named = [owner for owner in (*folders, own) if owner.ids]
        if len({owner.ids for owner in named}) > 1:
            return base.one_of(Ids().union(*(owner.ids for owner in named)), "its path")
        return named[0] if named else own

    def folder_owner(self, folders: Sequence[str]) -> Owner | None:
        """Of a folder that is called by an id, a name or a group, and nothing else."""
        return next(filter(None, map(self._called, folders)), None)

    def _called(self, text: str) -> Owner | None:
        if ids := self.directory.by_id(text) or self.directory.by_name(text):
            return base.one_of(ids, text)
        # A bare number could be a section or a week.
        numbered = _GROUP_NUMBER.fullmatch(key(text))
        group = not text.isdigit() and self.directory.by_group(text)
        group = group or self.directory.by_group(numbered[1] if numbered else "")
        return Owner(group) if group else None

    def file_owner(self, name: str) -> Owner:
        """Some run of the name's words must be a student, and no other run another."""
        stem = _EXTENSIONS.sub("", name[:255], count=1)
        if whole := self._called(stem):
            return whole
        stem = re.sub(re.escape(self.download.assignment), "_", stem, flags=re.IGNORECASE)
        runs = list(self._runs(stem))
        longest = [
            owner
            for span, owner in runs
            if not any(s != span and s[0] <= span[0] and span[1] <= s[1] for s, _ in runs)
        ]
        everyone = Ids().union(*(owner.ids for owner in longest))
        widest = (owner for owner in longest if owner.ids == everyone)
        return min(widest, key=lambda o: o.problem, default=base.one_of(everyone, "its name"))

    def _runs(self, stem: str) -> Iterator[tuple[tuple[int, int], Owner]]:
        words = list(_WORD.finditer(stem))
        for first in range(len(words)):
            for last in range(first, min(first + _LONGEST_NAME, len(words))):
                start, end = words[first].start(), words[last].end()
                text = stem[start:end]
                is_counter = text.isdigit() and len(text) < 3 and start > 0
                if is_counter or not (owner := self._called(text)):
                    continue
                beside = [(w[0], stem[w.end() : start]) for w in words[:first][-1:]]
                beside += [(w[0], stem[end : w.start()]) for w in words[last + 1 :][:1]]
                if not owner.problem and any(self._continues(text, owner, *b) for b in beside):
                    why = (
                        f"{text} may be only a part of another name; put it in a folder named by id"
                    )
                    owner = replace(owner, problem=why)
                yield (start, end), owner

    def _continues(self, text: str, owner: Owner, word: str, gap: str) -> bool:
        """Whether `word` could be more of a name, as marie is in ann-marie."""
        own_names = self.directory.name_parts(min(owner.ids))
        titles = set(map(key, _WORD.findall(self.download.assignment)))
        if key(word) in own_names | titles or _NOT_NAMES.fullmatch(key(word)):
            return False
        joiners = {"-", ".", "'", "+", "@"}
        if key(text) in own_names:
            joiners |= {"_", " "}
        elif not self.directory.by_id(text):
            joiners |= set(re.findall("[_ ]", text))
        return gap in joiners
