"""Who is in the class. A second list adds to the first, and makes nobody twice."""

import json
from collections import defaultdict
from dataclasses import asdict, fields

from nbgrader import api

from tfdata_course.classroom.course import Course
from tfdata_course.classroom.roster import Member, Student, same_id
from tfdata_course.classroom.tables import key
from tfdata_course.errors import UserError
from tfdata_course.folders import write_whole

FILE = "members.json"  # groups and second ids
VERSION = 1


def members(course: Course) -> list[Member]:
    path = course.root / FILE
    try:
        extras = json.loads(path.read_bytes())["members"] if path.exists() else {}
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{FILE} is damaged. Delete it, and give the roster again.") from error
    with course.gradebook() as gradebook:
        students = course.enrolled(gradebook)
    found = []
    for student in students:
        extra = extras.get(student.id, {})
        others = tuple(extra.get("other_ids", ()))
        found.append(Member(**asdict(student), group=extra.get("group"), other_ids=others))
    return found


def enrol(course: Course, listed: list[Member]) -> dict[str, str]:
    """Returns the listed ids that are enrolled under another. An empty cell changes nothing,
    except that it takes a student out of their group."""
    known = {member.id: member for member in members(course)}
    ids = _enrolled_ids(listed, known)
    with course.gradebook() as gradebook:
        rows = {row.id: row for row in gradebook.students}
        for new in listed:
            id_ = ids[new.id]
            if id_ not in rows:
                rows[id_] = api.Student(id=id_)
                gradebook.db.add(rows[id_])
            for field in fields(Student)[1:]:
                if value := getattr(new, field.name):
                    setattr(rows[id_], field.name, value)
            old = known.get(id_, Member(id_))
            others = tuple(sorted({new.id, *new.other_ids, *old.other_ids} - {id_}))
            group = old.group if new.group is None else new.group
            known[id_] = Member(id_, group=group, other_ids=others)
        gradebook.db.commit()
    extras = {
        id_: {"group": member.group, "other_ids": member.other_ids}
        for id_, member in known.items()
        if member.group or member.other_ids
    }
    if extras or (course.root / FILE).exists():
        content = json.dumps({"version": VERSION, "members": extras}, indent=1)
        write_whole(course.root / FILE, content.encode())
    return {listed_as: id_ for listed_as, id_ in ids.items() if listed_as != id_}


def _handles(member: Member) -> set[tuple[str, str]]:
    ids = {("id", same_id(text)) for text in (member.id, member.email, *member.other_ids) if text}
    return ids | {("number", member.lms_user_id)} - {("number", "")}


def _enrolled_ids(listed: list[Member], known: dict[str, Member]) -> dict[str, str]:
    ids = {new.id: new.id for new in listed}
    by_handle = defaultdict(set)
    for old in known.values():
        for handle in _handles(old) if old.id not in ids else ():
            by_handle[handle].add(old.id)
    taken: dict[str, str] = {}
    for new in (each for each in listed if each.id not in known):
        fits = sorted(set().union(*(by_handle[handle] for handle in _handles(new))))
        if not fits:
            continue
        if len(fits) > 1 or fits[0] in taken or _named_apart(new, known[fits[0]]):
            rivals = " or ".join(_described(known[id_]) for id_ in fits)
            raise UserError(
                f"Is {_described(new)} the same student as {rivals}? If so, write their enrolled "
                "id in the list. If not, give them an id, e-mail and number of their own. "
                "Nobody was enrolled."
            )
        ids[new.id], taken[fits[0]] = fits[0], new.id
    return ids


def _named_apart(new: Member, old: Member) -> bool:
    words = [set(map(key, f"{m.first_name} {m.last_name}".split())) for m in (new, old)]
    same_address = bool(new.email) and new.email.casefold() == old.email.casefold()
    agree = words[0] <= words[1] or words[1] <= words[0]
    return not (agree or (same_address and bool(words[0] & words[1])))


def _described(member: Member) -> str:
    name = f"{member.first_name} {member.last_name}".strip()
    return f"{member.id} ({name})" if name else member.id
