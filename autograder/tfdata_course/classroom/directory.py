"""Finds students by what a file or a sheet calls them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from tfdata_course.classroom.roster import Member, same_id
from tfdata_course.classroom.tables import key

Ids = frozenset[str]


class Directory:
    """Each look-up returns the ids that fit. Outside a group, more than one means a doubt."""

    def __init__(self, members: Iterable[Member]) -> None:
        self.members = {member.id: member for member in members}
        self._index: dict[tuple[str, str], set[str]] = defaultdict(set)
        for m in self.members.values():
            entries = [
                ("own id", m.id.casefold()),
                *(("id", same_id(text)) for text in (m.id, m.email, *m.other_ids) if text),
                ("number", m.lms_user_id),
                ("name", key(m.first_name + m.last_name)),
                ("name", key(m.last_name + m.first_name)),
                ("group", key(m.group or "")),
            ]
            for entry in entries:
                self._index[entry].add(m.id)

    def _find(self, kind: str, text: str) -> Ids:
        return frozenset(self._index.get((kind, text), ()) if text else ())

    def by_id(self, text: str) -> Ids:
        """An id, a second id or an e-mail address."""
        return self._find("own id", text.casefold()) or self._find("id", same_id(text))

    def by_number(self, text: str) -> Ids:
        return self._find("number", text)

    def by_name(self, text: str) -> Ids:
        return self._find("name", key(text))

    def by_group(self, text: str) -> Ids:
        return self._find("group", key(text))

    def group_of(self, ids: Ids) -> str:
        """The group that has exactly these members, if there is one."""
        group = self.members[min(ids)].group or ""
        return group if self.by_group(group) == ids else ""

    def name_parts(self, student: str) -> set[str]:
        member = self.members[student]
        return set(map(key, re.split(r"[ -]", f"{member.first_name} {member.last_name}"))) - {""}
