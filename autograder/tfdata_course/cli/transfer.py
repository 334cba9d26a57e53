"""The `class` commands that trade files with a course platform. See docs/platforms.md."""

import enum
import tempfile
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import typer
from typer import Argument, Option

from tfdata_course.cli import bundle
from tfdata_course.cli.class_folder import Name, Names, assignment_in, class_here, results_of
from tfdata_course.errors import UserError
from tfdata_course.folders import write_whole


class Layout(enum.StrEnum):
    CSV = "csv"
    CANVAS = "canvas"
    MOODLE = "moodle"


def import_(
    assignment: Name,
    download: Annotated[Path, Argument(exists=True, help="A platform's zip, or a folder.")],
    roster: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A CSV or .xlsx file.")
    ] = None,
    timezone: Annotated[
        str | None,
        Option(help="Of the platform's times. Default: as last time, or this machine's."),
    ] = None,
    worksheet: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Moodle's grading worksheet.")
    ] = None,
    file_times: Annotated[
        bool, Option("--file-times", help="Take a Moodle zip's times as those of submission.")
    ] = False,
    platform: Annotated[str, Option(help="Such as canvas or folders. Default: recognise it.")] = "",
) -> None:
    """Take each student's latest notebook. Exit status 1 means that a file was not placed."""
    with class_here() as course:
        from tfdata_course.classroom import enrolment, intake, reports
        from tfdata_course.classroom.platforms import PLATFORMS, moodle
        from tfdata_course.classroom.roster import read

        assignment = course.require(assignment)
        try:
            zone = ZoneInfo(timezone) if timezone else None
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise UserError(f"{timezone!r} is not a time zone such as Europe/Paris.") from error
        if platform and platform.lower() not in PLATFORMS:
            raise UserError(f"--platform takes one of: {', '.join(sorted(PLATFORMS))}.")
        table = moodle.read_worksheet(given) if (given := worksheet or roster) else None
        if worksheet and not table:
            raise UserError(
                f"{worksheet.name} is not a grading worksheet from Moodle: it has no columns "
                "called Identifier and Grade. Download it with Moodle set to English."
            )
        for line in enrolment.enrol(course, read(roster)) if roster else ():
            reports.say(line)
        options = intake.Options(zone, platform.lower(), table, file_times)
        outcome = intake.import_download(course, assignment, download, options)
        reports.imported(outcome)
    raise typer.Exit(int(bool(outcome.unplaced)))


def feedback(
    assignment: Name,
    pack: Annotated[Path | None, Option("--zip", help="Also pack the pages here.")] = None,
    unfinished: Annotated[
        bool, Option("--unfinished", help="Include those with open marks.")
    ] = False,
    for_platform: Annotated[
        bool, Option("--for-platform", help="Name the zip's files as the work's platform requires.")
    ] = False,
) -> None:
    """Write a feedback page for each student whose marks are final."""
    with class_here() as course:
        from tfdata_course.classroom import feedback as pages
        from tfdata_course.classroom import reports

        if for_platform and not pack:
            raise UserError("--for-platform names the files of a zip. Add --zip feedback.zip.")
        chosen = assignment_in(course, assignment)
        written, left_out = pages.generate(chosen, unfinished)
        reports.say(f"{len(written)} pages are in feedback/.")
        if left_out:
            reports.say(f"Left out until their marks are final: {', '.join(left_out)}")
        if pack:
            named, unnamed = (
                pages.platform_names(chosen, written)
                if for_platform
                else (pages.plain_names(written), {})
            )
            pages.pack(named, pack)
            how = "as their platform requires" if for_platform else "by id (see --for-platform)"
            reports.say(f"{len(named)} are in {pack}, named {how}.")
            for student, why in unnamed.items():
                reports.say(f"Not in the zip: {student}: {why}.")


def export(
    assignments: Names = None,
    layout: Annotated[Layout, Option("--format", help="csv has every exercise.")] = Layout.CSV,
    to: Annotated[Path | None, Option(dir_okay=False, help="Default: grades.csv.")] = None,
    into: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, metavar="SHEET", help="Fill a copy of this download."),
    ] = None,
    column: Annotated[str, Option(help="With --into: the assignment's title there.")] = "",
    out_of: Annotated[
        float | None, Option(min=0.01, max=1e6, help="With --into: its maximum, if it has none.")
    ] = None,
) -> None:
    """Write the totals that are final, as CSV or into a platform's own sheet."""
    with class_here() as course:
        from tfdata_course.classroom import export as new_sheets
        from tfdata_course.classroom import reports, sheets

        if (into and layout != Layout.CSV) or (not into and (column or out_of)):
            raise UserError("--column and --out-of go with --into, and --format does not.")
        results = results_of(course, assignments)
        for name, (_, found) in results.items():
            reports.states(name, found)
        if not into:
            to = to or Path("grades.csv" if layout == Layout.CSV else f"grades-{layout}.csv")
            first, *further = new_sheets.write(course, results, layout, to)
            reports.say(f"Wrote {first}. Only final totals are filled in.")
            for path in further:
                reports.say(f"Upload {path} too: it has those who lack another assignment's total.")
            return
        if len(results) > 1:
            raise UserError(f"--into fills one assignment. Name one of: {', '.join(results)}.")
        suffix = ".csv" if into.suffix.lower() == ".xlsx" else into.suffix
        to = to or Path(f"{into.stem}-filled{suffix}")
        if to.exists() and to.samefile(into):
            raise UserError("--to must be a new file, so that the download stays as it came.")
        [(name, (_, found))] = results.items()
        filled = sheets.fill(assignment_in(course, name), found, into, column, out_of)
        write_whole(to, filled.content)
        reports.filled(filled, to)
    raise typer.Exit(int(bool(filled.left_out)))


def gradescope(
    assignment: Name,
    to: Annotated[Path | None, Option(dir_okay=False, help="Default: NAME-autograder.zip.")] = None,
    minutes: Annotated[int, Option(min=2, max=40, help="The timeout that you set there.")] = 10,
    wheel: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="The course's wheel. Default: build one."),
    ] = None,
) -> None:
    """Build an assignment's autograder for Gradescope."""
    with class_here(writing=False) as course, tempfile.TemporaryDirectory() as scratch:
        from tfdata_course.classroom import gradescope_zip, reports

        chosen = assignment_in(course, assignment)
        wheel = wheel or bundle.build_wheel(scratch)
        bundle.notebooks_in(wheel)  # refuses any other file
        to = to or Path(f"{chosen.name}-autograder.zip")
        write_whole(to, gradescope_zip.build(chosen, wheel, minutes))
        written = gradescope_zip.by_hand(chosen)
        points = sum(chosen.points.values()) - sum(question.points for question in written)
        reports.say(f"Wrote {to}. In Gradescope, give the autograder {points:g} points,")
        reports.say(f"a timeout of {minutes} minutes, and at least 2 CPUs and 3 GB of memory.")
        for question in written:
            reports.say(f"Add a manual question worth {question.points:g}: {question.title}")
