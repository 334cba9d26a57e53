"""Class lists as platforms export them and as people save them."""

import csv
import io
import random
from dataclasses import astuple

import openpyxl
import pytest

from tfdata_course.classroom import enrolment, roster
from tfdata_course.errors import UserError


@pytest.fixture
def read(tmp_path):
    def run(content):
        (tmp_path / "r.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return roster.read(tmp_path / "r.csv")

    return run


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("id,name,email,Canvas ID\n007,Zoë Lee,z@x.org,5", "utf-8-sig"),
        (
            "Class list\n\nSurname;First Name;Student ID;E-mail;lms_user_id;\r\n"
            "Lee; Zoë;007;z@x.org;5;\r\n;;;;;",
            "utf-8",
        ),
        ("username\tfull name\temail address\tlms id\n007\tZoë Lee\tz@x.org\t5.0", "utf-16"),
        ("id;name;email;lms id\r\n007;Zoë Lee;z@x.org;5\r\n", "cp1252"),
        ('Student,ID,SIS Login ID,Email\n  Points Possible,,,\n"Lee, Zoë",5,007,z@x.org', "utf-8"),
        (
            "LastName,FirstName,ID,SIS Login ID,Email\n    Points Possible,,,,\n"
            "Lee,Zoë,5,007,z@x.org\nStudent,Test,9,a1b2,",
            "utf-8",
        ),
        ("Email,prof@x.edu\nID,ML 101\nid,name,email,lms id\n007,Zoë Lee,z@x.org,5", "utf-8"),
        ("OrgDefinedId,Last Name,First Name,Email,lms id\n#007,Lee,Zoë,z@x.org,5", "utf-8"),
        ('id,name,email,lms id,notes\n007,Zoë Lee,z@x.org,5,"two\nlines"', "utf-8"),
    ],
)
def test_rosters_as_spreadsheets_save_them(read, text, encoding):
    assert read(text.encode(encoding)) == [roster.Member("007", "Zoë", "Lee", "z@x.org", "5")]


def test_a_workbook_keeps_the_zeros_that_it_shows(read):
    book, content = openpyxl.Workbook(), io.BytesIO()
    sheet = book.create_sheet("Class")
    for row in (["Autumn"], [], ["ID", "Name", "LMS id"], [7, "Zoë Lee", 5.0]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(content)
    assert read(content.getvalue()) == [roster.Member("007", "Zoë", "Lee", "", "5")]


def test_a_blank_id_number_gives_way_to_the_address(read):
    text = "First name,Last name,ID number,Email address\nA,B,,a@x.org\nC,D,77,c@x.org"
    assert [member.id for member in read(text)] == ["a@x.org", "77"]


def test_any_spelling_of_a_table_reads_the_same(read):
    rng = random.Random(0)
    rows = [["id", "first_name", "last_name"], ["o'n+1", 'A "B"', "C, Jr; III"], ["007", "É", "F"]]
    for _ in range(100):
        order, text = rng.sample(range(3), 3), io.StringIO()
        writer = csv.writer(
            text,
            delimiter=rng.choice(",;\t"),
            lineterminator=rng.choice(["\n", "\r\n", "\r"]),
            quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        )
        writer.writerows(rng.sample([["Email", "p@x.org"], ["Name", "ML"], []], rng.randrange(4)))
        for row in rows:
            writer.writerows([[row[n] for n in order], *[["", "", ""]] * rng.randrange(2)])
        found = read(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
        assert [list(astuple(member)[:3]) for member in found] == rows[1:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,name\n../x,A", "line 2: '../x'"),
        (b"id,name\n,A", "line 2: ''"),
        (b"id,name\na,A\nA,B", "line 3: a second student"),
        (b"id,name\n0123,A\n123,B", "line 3: a second student"),
        (b"id,name\na,Lee, Ann", "more cells"),
        (b'id,name\na,A\nb,"Lee, B\nc,C\n', "line 3: a quote"),
        (b'id,name,notes\na,A,"x\nb,"B",y\n', "line 2: a quote"),
        (b'id,name\na,"A\nb,B"\n', "line 2: .* quote"),
        (b"PK\x03\x04\x14\x00\x81\x00", "saved as CSV"),
        (b"id,name\n2.02701E+11,A", "line 2: a spreadsheet has rounded"),
        (b"who\nAnn", "no row of headings"),
    ],
)
def test_a_bad_roster_says_what_is_wrong(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_second_list_makes_nobody_twice(room, read):
    enrolment.enrol(room.course, read("id,name,email\nalee,Ann Lee,\n00123,Bo Wu,\nc,C D,c@x.org"))
    second = read("id,name,email\nALee,Ann Lee,a@x.org\n123,,\n,C D,C@x.org")
    assert enrolment.enrol(room.course, second) == [
        f"{listed} is already enrolled, as {id_}."
        for listed, id_ in (("ALee", "alee"), ("123", "00123"), ("C@x.org", "c"))
    ]
    with pytest.raises(UserError, match=r"Is 0123 \(Cy Ng\) the same student as 00123 \(Bo Wu\)"):
        enrolment.enrol(room.course, read("id,name\nnew,N\n0123,Cy Ng"))
    emails = {member.id: member.email for member in enrolment.members(room.course)}
    assert emails == {"alee": "a@x.org", "00123": "", "c": "C@x.org"}


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ("1,Ann Lee,a@x.org,", "1,Cy Lee,c@x.org,", "gives that id to Cy Lee"),
        ("1,Ann Lee,,", "1,Bo Wu,,", "gives that id to Bo Wu"),
        ("1,Ann Lee,a@x.org,", "1,Ann Wu,a@x.org,", 1),
        ("alee,Ann Lee,,", ",Ann Lee,alee@x.org,", 1),
        ("4711,Ann Lee,,", "alee,Ann Lee,,4711", 1),
        ("alee,Ann Lee,,", ",Ann Lee,ann@x.org,", "list both"),
        ("alee,Ann Lee,,", "alee,Ann Lee,,\n,Ann Lee,ann@x.org,", 2),
        ("alee,Ann Lee,,", "alee2,Ann Lee,,", 2),
        ("alee,Ann Lee,alee@x.org,", ",Ann Lee,alee@y.org,", 2),
    ],
)
def test_two_rows_are_one_student_or_two_or_a_question(room, read, first, second, outcome):
    first, second = (read(f"id,name,email,lms id\n{rows}") for rows in (first, second))
    enrolment.enrol(room.course, first)
    if isinstance(outcome, str):
        with pytest.raises(UserError, match=outcome):
            enrolment.enrol(room.course, second)
        assert enrolment.members(room.course) == first
    else:
        enrolment.enrol(room.course, second)
        assert len(enrolment.members(room.course)) == outcome
