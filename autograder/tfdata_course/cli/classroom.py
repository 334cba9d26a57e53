"""`tfdata-course class`: the instructor's commands. docs/instructors.md walks through them."""

import contextlib
import enum
import math
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import typer
from typer import Argument, Option

from tfdata_course import catalog
from tfdata_course.cli.errors import plain_errors
from tfdata_course.errors import UserError
from tfdata_course.folders import write_whole

if TYPE_CHECKING:
    from tfdata_course.classroom.assignment import Assignment
    from tfdata_course.classroom.course import Course

app = typer.Typer(
    help="Teach with nbgrader. Every command but init runs inside the class folder.",
    no_args_is_help=True,
)

Name = Annotated[str, Argument(help="An assignment, such as 03_shuffling.")]
Names = Annotated[list[str] | None, Argument(help="Default: every assignment with submissions.")]


class Layout(enum.StrEnum):
    CSV = "csv"
    CANVAS = "canvas"
    MOODLE = "moodle"


@contextlib.contextmanager
def _with_nbgrader() -> Iterator[None]:
    with plain_errors():
        if not find_spec("nbgrader"):
            raise UserError('This needs nbgrader. In the course\'s clone: pip install ".[lab]"')
        yield


@contextlib.contextmanager
def _class_here(*, writing: bool = True) -> Iterator["Course"]:
    with _with_nbgrader():
        from tfdata_course.classroom.course import Course, gradebook_errors

        course = Course(Path.cwd())
        with gradebook_errors(), course.exclusively() if writing else contextlib.nullcontext():
            yield course


def _assignment(course: "Course", name: str) -> "Assignment":
    from tfdata_course.classroom.assignment import Assignment

    return Assignment(course, course.require(name))


def _chosen(course: "Course", names: list[str] | None) -> list[str]:
    with_work = [name for name in course.assignments if course.students_in("submitted", name)]
    if not names and not with_work:
        raise UserError("Nothing has been submitted. See `tfdata-course class import --help`.")
    return [course.require(name) for name in names or with_work]


@app.command()
def init(
    folder: Annotated[Path, Argument(file_okay=False, help="Made if it does not exist.")],
    chapter: Annotated[list[str] | None, Option(help="Only this one; can be repeated.")] = None,
    demo: Annotated[bool, Option("--demo", help="Add sample submissions to practise on.")] = False,
) -> None:
    """Make an nbgrader course, or add chapters to one. Nothing is overwritten."""
    with _with_nbgrader():
        from tfdata_course.classroom import demo as samples
        from tfdata_course.classroom import reports, scaffold

        chapters = sorted({*map(catalog.chapter_named, chapter or catalog.chapter_names())})
        course, added = scaffold.init(folder, chapters)
        reports.say(f"{folder}: added {', '.join(added) or 'nothing; it was all there'}.")
        if demo:
            assignment = "03_shuffling" if "03_shuffling" in chapters else chapters[0]
            reports.imported(samples.add(course, assignment))
            reports.say(f"Next, inside that folder: tfdata-course class grade {assignment}")


@app.command()
def edit(
    assignment: Name,
    drop: Annotated[list[str] | None, Option(metavar="ID", help="Remove an exercise.")] = None,
    points: Annotated[list[str] | None, Option(metavar="ID=N", help="Set its points.")] = None,
) -> None:
    """Drop exercises or change their points. With no option, list them."""
    with _class_here() as course:
        import nbformat

        from tfdata_course.classroom import masters, reports, scaffold
        from tfdata_course.classroom.assignment import questions

        assignment = course.require(assignment)
        master = nbformat.read(course.notebook("source", assignment), 4)
        for setting in points or []:
            masters.set_points(master, *_id_and_points(setting))
        for id_ in drop or []:
            masters.drop(master, id_)
        if drop or points:
            scaffold.publish(course, assignment, master, {})
        for question in questions(master):
            reports.say(f"{question.points:>5g}  {question.name}")


def _id_and_points(setting: str) -> tuple[str, float]:
    id_, _, number = setting.partition("=")
    with contextlib.suppress(ValueError):
        if math.isfinite(worth := float(number)) and worth >= 0:
            return id_, round(worth, 2)
    raise UserError(f"--points takes an id and a number, such as tiny_buffer=5, not {setting!r}.")


@app.command()
def add_exercise(
    assignment: Annotated[str, Argument(help="An assignment, or a name for a new one.")],
    definition: Annotated[Path, Argument(exists=True, dir_okay=False, help="Students get it.")],
    answer: Annotated[Path, Argument(exists=True, dir_okay=False, help="The reference answer.")],
) -> None:
    """Add an exercise of your own, after checking that its answer passes and its starter fails."""
    with _class_here() as course:
        from tfdata_course.classroom import own_exercises

        exercise = own_exercises.add(course, assignment, definition, answer)
        typer.echo(f"{assignment} now has {exercise.id}, worth {exercise.max_score:g} points.")


@app.command()
def due(
    assignment: Name, when: Annotated[str, Argument(help="Such as 2027-02-01T17:00+01:00.")]
) -> None:
    """Set the due date."""
    with _class_here() as course:
        from tfdata_course.classroom import deadlines

        date = deadlines.set_due(_assignment(course, assignment), when)
        typer.echo(f"{assignment} is due at {date:%Y-%m-%d %H:%M} UTC.")


@app.command()
def extend(
    context: typer.Context,
    assignment: Name,
    student: str,
    days: Annotated[float, Option(min=0, max=3650)] = 0,
    hours: Annotated[float, Option(min=0, max=87600)] = 0,
) -> None:
    """Give one student longer. It replaces any earlier extension; `--days 0` removes one."""
    with _class_here() as course:
        from tfdata_course.classroom import deadlines

        sources = map(context.get_parameter_source, ("days", "hours"))
        if all(source and source.name == "DEFAULT" for source in sources):
            raise UserError("Say how long, with --days or --hours. --days 0 removes an extension.")
        date = deadlines.extend(_assignment(course, assignment), student, days * 24 + hours)
        typer.echo(f"For {student}, {assignment} is due at {date:%Y-%m-%d %H:%M} UTC.")


@app.command("import")
def import_(
    assignment: Name,
    download: Annotated[Path, Argument(exists=True, help="A Canvas or Moodle zip, or a folder.")],
    roster: Annotated[Path | None, Option(exists=True, dir_okay=False, help="A CSV file.")] = None,
    timezone: Annotated[
        str | None, Option(help="Of a zip's times. Default: this machine's.")
    ] = None,
) -> None:
    """Take each student's latest notebook. Exit status 1 means that a file was not placed."""
    with _class_here() as course:
        from tfdata_course.classroom import intake, reports
        from tfdata_course.classroom.roster import read

        assignment = course.require(assignment)
        try:
            zone = ZoneInfo(timezone) if timezone else None
        except (ZoneInfoNotFoundError, ValueError) as error:
            raise UserError(f"{timezone!r} is not a time zone such as Europe/Paris.") from error
        if roster:
            intake.enrol(course, read(roster))
        outcome = intake.import_download(course, assignment, download, zone)
        reports.imported(outcome)
    raise typer.Exit(int(bool(outcome.unplaced)))


@app.command()
def grade(
    assignments: Names = None,
    student: Annotated[list[str] | None, Option(help="Regrade this one; can be repeated.")] = None,
    held: Annotated[bool, Option("--held", help="Regrade those that are held.")] = False,
    force: Annotated[bool, Option("--force", help="Regrade everyone.")] = False,
    seed: Annotated[int | None, Option(min=0, help="Default: the recorded one, or new.")] = None,
    jobs: Annotated[int, Option("--jobs", "-j", min=1, help="Kernels at once.")] = 1,
    scheduler: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
) -> None:
    """Grade what is new or changed. If it is interrupted, run it again."""
    with _class_here() as course:
        from tfdata_course.classroom import coordinator, reports, standings, workers
        from tfdata_course.marking import sandbox

        names = _chosen(course, assignments)
        submitted = {name: course.students_in("submitted", name) for name in names}
        if unknown := set(student or []).difference(*submitted.values()):
            raise UserError(f"Nothing has been submitted by {', '.join(sorted(unknown))}.")
        if not course.settings.sandbox:
            reports.say("Students' code runs unconfined: c.Grading.sandbox is off.")
        elif not scheduler and not sandbox.available():
            reports.say("Students' code runs unconfined: bubblewrap (bwrap) is not installed.")

        with workers.cluster(scheduler) if scheduler else workers.local(jobs) as pool:
            for name in names:
                assignment = _assignment(course, name)
                wanted = set(
                    student or (submitted[name] if force else coordinator.outstanding(assignment))
                )
                if held:
                    wanted |= {
                        s.student.id for s in standings.standings(assignment) if s.state == "held"
                    }
                students = [id_ for id_ in submitted[name] if id_ in wanted]
                reports.say(f"{name}: grading {len(students)} of {len(submitted[name])}.")
                with reports.progress(
                    len(students), course.settings.sandbox and bool(scheduler)
                ) as show:
                    coordinator.grade(assignment, students, pool, seed, show)
                found = standings.standings(assignment)
                reports.states(name, found)
                reports.flags(found)


@app.command()
def feedback(
    assignment: Name,
    pack: Annotated[Path | None, Option("--zip", help="Also pack the pages here.")] = None,
    unfinished: Annotated[
        bool, Option("--unfinished", help="Include those with open marks.")
    ] = False,
) -> None:
    """Write a feedback page for each student whose marks are final."""
    with _class_here() as course:
        from tfdata_course.classroom import feedback as pages
        from tfdata_course.classroom import reports

        chosen = _assignment(course, assignment)
        written, left_out = pages.generate(chosen, unfinished)
        if pack:
            pages.pack(written, pack)
        reports.say(f"{len(written)} pages are in feedback/{f' and {pack}' if pack else ''}.")
        if left_out:
            reports.say(f"Left out until their marks are final: {', '.join(left_out)}")


def _results(course: "Course", names: list[str] | None) -> Any:
    from tfdata_course.classroom import standings

    chosen = [_assignment(course, name) for name in _chosen(course, names)]
    return {a.name: (a.points, standings.standings(a)) for a in chosen}


@app.command()
def export(
    assignments: Names = None,
    layout: Annotated[Layout, Option("--format", help="csv has every exercise.")] = Layout.CSV,
    to: Annotated[Path | None, Option(dir_okay=False, help="Default: grades.csv.")] = None,
) -> None:
    """Write the grades as CSV. A total that is not final is left empty."""
    with _class_here() as course:
        from tfdata_course.classroom import reports
        from tfdata_course.classroom.export import as_csv

        results = _results(course, assignments)
        to = to or Path("grades.csv" if layout == Layout.CSV else f"grades-{layout}.csv")
        write_whole(to, as_csv(results, layout))
        for name, (_, found) in results.items():
            reports.states(name, found)
        reports.say(f"Wrote {to}. Only final totals are filled in.")


@app.command()
def summary(assignments: Names = None) -> None:
    """Show how each exercise went, the commonest faults, and what is flagged."""
    with _class_here(writing=False) as course:
        from tfdata_course.classroom import reports

        for name, (points, found) in _results(course, assignments).items():
            reports.states(name, found)
            reports.flags(found)
            reports.summary(points, found)
