"""Models of what each platform's importer does with a file. docs/platforms.md gives the sources."""

import csv
import io
import re
import zipfile


def rows_of(path, encoding="utf-8-sig", delimiter=","):
    return list(csv.reader(io.StringIO(path.read_text(encoding), newline=""), delimiter=delimiter))


def canvas_grades(rows, gradebook, logins):
    """`gradebook` is `{column: {user: grade}}`. An empty cell erases; an absent row does not."""
    head, *body = rows
    assert len(head) > 3 and "Section" in head
    assert head[:2] == ["Student", "ID"] or head[:3] == ["LastName", "FirstName", "ID"]
    for row in (dict(zip(head, cells, strict=True)) for cells in body):
        if user := row["ID"] or logins.get(row["SIS Login ID"]):
            for column, grades in gradebook.items():
                for heading in {column, column.rpartition(" (")[0]} & row.keys():
                    grades[user] = float(row[heading]) if row[heading] else None


def canvas_feedback(path, uploads):
    """The users whom a page reaches. `uploads` is a set of `(user, attachment)`."""
    reached = set()
    for name in zipfile.ZipFile(path).namelist():
        numbers = tuple(part for part in name.rpartition("/")[2].split("_") if part.isdigit())[:2]
        if numbers in uploads:
            reached.add(numbers[0])
    return reached


def moodle_worksheet(rows, grades):
    """An empty grade is passed over, and so is one above the maximum."""
    head, *body = rows
    assert {"Identifier", "Grade", "Last modified (grade)"} <= set(head)
    for row in (dict(zip(head, cells, strict=True)) for cells in body):
        if row["Grade"] and float(row["Grade"]) <= float(row["Maximum grade"]):
            grades[row["Identifier"].removeprefix("Participant ")] = float(row["Grade"])


def moodle_grades(rows, user_column, column, grades):
    """One unknown user aborts it. An empty cell or a dash erases."""
    head, *body = rows
    records = [dict(zip(head, cells, strict=True)) for cells in body]
    assert all(row[user_column] in grades for row in records)
    for row in records:
        grades[row[user_column]] = None if row[column] in ("", "-") else float(row[column])


def moodle_feedback(path):
    """The participants whom a page reaches."""
    parts = (part for name in zipfile.ZipFile(path).namelist() for part in name.split("/"))
    fields = (part.split("_", 4) for part in parts)
    return {f[1] for f in fields if len(f) == 5 and f[2:4] == ["assignsubmission", "file"]}


def blackboard_grades(rows, column_id):
    """Without its id, a heading would make a new column."""
    head, *body = rows
    [column] = [n for n, heading in enumerate(head) if heading.endswith(f"|{column_id}")]
    return {row[head.index("Username")]: row[column] for row in body}


def brightspace_grades(rows, item):
    head, *body = rows
    assert head[-1] == "End-of-Line Indicator" and {row[-1] for row in body} == {"#"}
    [column] = [n for n, heading in enumerate(head) if heading.startswith(f"{item} Points Grade")]
    return {row[head.index("Username")].removeprefix("#"): row[column] for row in body}


def brightspace_feedback(path):
    names = zipfile.ZipFile(path).namelist()
    return {match[1] for name in names if (match := re.match(r"(\d+)-\d+ - ", name))}
