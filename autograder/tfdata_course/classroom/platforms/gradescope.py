"""Gradescope's export: `submission_<n>/` folders, and a file that names their submitters."""

import re
from typing import Any

import yaml

from tfdata_course.classroom import dates
from tfdata_course.classroom.directory import Ids
from tfdata_course.classroom.downloads import File
from tfdata_course.classroom.platforms import base
from tfdata_course.classroom.platforms.base import Download, Owner
from tfdata_course.errors import UserError
from tfdata_course.marking.notebook_file import UnreadableNotebook

_METADATA = "submission_metadata.yml"
_FOLDER = re.compile(r"submission_(\d{1,20})")
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # text alone, whatever Ruby's tags say


class Gradescope(base.Platform):
    name = "Gradescope"

    def __init__(self, download: Download) -> None:
        super().__init__(download)
        self._about: dict[str, Any] = {}
        for file in filter(self.is_own_file, download.files):
            try:
                if file.refusal:
                    raise ValueError(file.refusal)
                self._about.update(yaml.load(file.read(), _LOADER))
            except (yaml.YAMLError, UnreadableNotebook, ValueError, TypeError) as error:
                raise UserError(f"{_METADATA} cannot be read: {error}") from error

    def times(self) -> str:
        return f"Times are from {_METADATA}."

    def is_own_file(self, file: File) -> bool:
        path = file.path
        return path.name == _METADATA and len(path.parts) < 3 and not base.named_part(_FOLDER, path)

    def owner(self, file: File) -> Owner | None:
        if not self._about or not (found := base.named_part(_FOLDER, file.path)):
            return None
        depth, match = found
        try:
            about = self._about[match[0]]
            submitted = dates.in_utc(dates.parse(about[":created_at"]), self.download.zone)
            people = list(map(self._person, about[":submitters"]))
        except (KeyError, TypeError, ValueError, AttributeError):
            return Owner(Ids(), f"{_METADATA} does not say who sent it and when", depth)
        ids = Ids().union(*(person.ids for person in people if not person.problem))
        problems = "; ".join(person.problem for person in people if person.problem)
        problem = "" if ids else problems or "it has no submitter"
        note = f"Of its submitters, {problems}." * bool(ids and problems)
        return Owner(ids, problem, depth, upload=int(match[1]), submitted=submitted, note=note)

    def _person(self, about: dict[str, str]) -> Owner:
        address, by_id = about.get(":email", ""), self.directory.by_id
        ids = by_id(address) | by_id(about.get(":sid", ""))
        return base.one_of(ids, address or about.get(":name", ""), "check the roster's e-mail")
