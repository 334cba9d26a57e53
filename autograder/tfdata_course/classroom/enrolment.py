"""Who is in the class. A second list adds to the first, and makes nobody twice."""

import json
import shlex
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
        group, login = extra.get("group"), extra.get("login", "")
        found.append(Member(**asdict(student), group=group, other_ids=others, login=login))
    return found


def enrol(course: Course, listed: list[Member]) -> list[str]:
    """Returns what there is to say about it. An empty cell changes nothing, except that it takes
    a student out of their group."""
    known = {member.id: member for member in members(course)}
    ids = _enrolled_ids(listed, known)
    news = _news(listed, known, ids)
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
            known[id_] = Member(id_, group=group, other_ids=others, login=new.login or old.login)
        gradebook.db.commit()
    extras = {
        id_: {"group": member.group, "other_ids": member.other_ids, "login": member.login}
        for id_, member in known.items()
        if member.group or member.other_ids
    }
    if extras or (course.root / FILE).exists():
        content = json.dumps({"version": VERSION, "members": extras}, indent=1)
        write_whole(course.root / FILE, content.encode())
    return news


def _news(listed: list[Member], known: dict[str, Member], ids: dict[str, str]) -> list[str]:
    added = sum(id_ not in known for id_ in ids.values())
    news = [f"The roster adds {added} to the {len(known)} who were enrolled."] if added else []
    for new in listed:
        if (old := known.get(ids[new.id])) and old.id != new.id:
            news.append(f"{new.id} is already enrolled, as {old.id}.")
        if old and _named_apart(new, old):
            news.append(f"{_described(old)} is now called {_name(new)}.")
    return news


def _handles(member: Member) -> set[tuple[str, str]]:
    """Each belongs to one person."""
    ids = {("id", same_id(text)) for text in (member.id, member.email, *member.other_ids) if text}
    return ids | {("number", member.lms_user_id)} - {("number", "")}


def _hints(member: Member) -> set[str]:
    """With one name, a shared one of these makes one person."""
    texts = (member.id, member.email, member.lms_user_id, *member.other_ids)
    return {same_id(text.partition("@")[0]) for text in texts if text}


def _enrolled_ids(listed: list[Member], known: dict[str, Member]) -> dict[str, str]:
    ids = {new.id: new.id for new in listed}
    unlisted = {id_: old for id_, old in known.items() if id_ not in ids}
    by_handle, by_name = defaultdict(set), defaultdict(list)
    for old in unlisted.values():
        by_name[_words(old)].append(old)
        for handle in _handles(old):
            by_handle[handle].add(old.id)
    fitting = {new.id: set().union(*(by_handle[h] for h in _handles(new))) for new in listed}
    claimed, taken = set().union(*fitting.values()), set[str]()
    for new in listed:
        if old_self := known.get(new.id):
            _refuse_another_person(new, old_self)
            continue
        fits = fitting[new.id] or {new.blind_id} & unlisted.keys()
        if not fits and _words(new):
            alike = [o for o in by_name[_words(new)] if o.id not in claimed and not _differ(new, o)]
            fits = {old.id for old in alike if _hints(old) & _hints(new)}
            if not fits and (rivals := [o for o in alike if _kind(o.id) != _kind(new.id)]):
                raise _question(new, rivals, "list both of them")
        if not fits:
            continue
        rivals = [known[id_] for id_ in sorted(fits)]
        if len(fits) > 1 or fits & taken or _seems_another(new, rivals[0]):
            raise _question(new, rivals, "give them an id, e-mail and number of their own")
        ids[new.id] = rivals[0].id
        taken |= fits
    return ids


def _question(new: Member, rivals: list[Member], cure: str) -> UserError:
    return UserError(
        f"Is {_described(new)} the same student as {' or '.join(map(_described, rivals))}? If so, "
        f"write their enrolled id in the list. If not, {cure}. Nobody was enrolled."
    )


def _refuse_another_person(new: Member, old: Member) -> None:
    """Two lists can both number their rows from 1."""
    is_stranger = not (_words(new) & _words(old) or _same_address(new, old))
    if _named_apart(new, old) and (is_stranger or _differ(new, old)):
        raise UserError(
            f"{old.id} is enrolled as {_name(old)}, and the list gives that id to {_name(new)}. If "
            f"they are one student, first run `nbgrader db student add {shlex.quote(old.id)}`, "
            "which clears the old name. If not, give one another id. Nobody was enrolled."
        )


def _kind(id_: str) -> tuple[bool, bool]:
    """Two logins are two people. A login and an address, or a number, may be one."""
    return "@" in id_, id_.isdigit()


def _differ(new: Member, old: Member) -> bool:
    pairs = (new.email, old.email), (new.lms_user_id, old.lms_user_id)
    return any(a and b and a.casefold() != b.casefold() for a, b in pairs)


def _same_address(new: Member, old: Member) -> bool:
    return bool(new.email) and new.email.casefold() == old.email.casefold()


def _named_apart(new: Member, old: Member) -> bool:
    return not (_words(new) <= _words(old) or _words(old) <= _words(new))


def _seems_another(new: Member, old: Member) -> bool:
    is_renamed = _same_address(new, old) and _words(new) & _words(old)
    return _named_apart(new, old) and not is_renamed


def _name(member: Member) -> str:
    return f"{member.first_name} {member.last_name}".strip()


def _words(member: Member) -> frozenset[str]:
    return frozenset(map(key, _name(member).split()))


def _described(member: Member) -> str:
    return f"{member.id} ({_name(member)})" if _name(member) else member.id
