"""A second import: other rosters, groups, worksheets and zones, and files placed by hand."""

from tests.classroom.toy import as_bytes, work

OLD, NEW = as_bytes(work(why="old")), as_bytes(work(why="new"))
TEAMS = "id,name,lms_user_id,group\nann,Ann Lee,11,A Team\nzoe,Zoe Oh,12,{}\nbo,Bo Wu,1,B Team\n"
MOODLE = "Ann Lee_5_assignsubmission_file/toy.ipynb"


def worksheet(hour, who="Ann Lee,ann@example.org"):
    head = "Identifier,Full name,Email address,Grade,Last modified (submission)"
    return f"{head}\nParticipant 5,{who},,1 February 2027 {hour}:00"


def test_an_old_zip_with_a_new_worksheet_replaces_nothing(room, bring):
    for content, hour in ((OLD, 9), (NEW, 18), (OLD, 18)):
        bring({MOODLE: content}, roster=worksheet(hour))
    assert list(room.placed().values()) == [NEW]


def test_a_new_zip_with_an_old_worksheet_is_held_until_the_new_one_comes(room, bring):
    bring({MOODLE: OLD}, roster=worksheet(9))
    assert "will be held" in bring({MOODLE: NEW}, roster=worksheet(9))
    assert "held" not in bring({MOODLE: NEW}, "--timezone", "UTC", roster=worksheet(18))
    assert room.time("ann@example.org") == "2027-02-01 18:00"


def test_revealing_identities_names_the_participant(room, bring):
    bring({"Participant_5_assignsubmission_file/toy.ipynb": OLD}, roster=worksheet(9, ","))
    assert "already enrolled, as participant-5" in bring({MOODLE: NEW}, roster=worksheet(10))
    assert room.placed() == {"participant-5": NEW}


def test_members_own_files_in_a_groups_folder_stay_their_own(room, bring):
    roster = TEAMS.format("A Team")
    files = {"A Team/ann.ipynb": OLD, ("A Team/zoe.ipynb", 999): NEW, "A Team/bo.ipynb": NEW}
    assert "not in its folder's group" in bring(files, roster=roster, status=1)
    assert room.placed() == {"ann": OLD, "zoe": NEW}


def test_a_bare_number_is_not_a_groups_folder(room, bring):
    bring({"2/x.ipynb": OLD, "Team 2/x.ipynb": NEW}, roster="id,group\nann,2\nbo,2", status=1)
    assert room.placed() == {"ann": NEW, "bo": NEW}


def test_a_change_of_group_keeps_the_work_and_holds_it(room, bring):
    files = {"ateam_11_100_a.ipynb": OLD, "bteam_1_101_a.ipynb": NEW}
    bring(files, roster=TEAMS.format("A Team"))
    assert "were in A Team" in bring(files, roster=TEAMS.format("B Team"))
    assert room.placed()["zoe"] == OLD and room.receipt("zoe").doubt
    assert not room.receipt("ann").doubt


def test_a_file_placed_by_hand_says_that_its_time_is_lost_and_can_regain_it(room, bring):
    upload = "509-77 - Annie Lee - Feb 3, 2027 936 AM/a.ipynb"
    bring({upload: OLD}, status=1)
    assert "whether it was late" in bring({"ann/a.ipynb": OLD})
    bring({f"ann/{upload}": OLD}, "--timezone", "UTC")
    assert room.time("ann") == "2027-02-03 09:36" and not room.receipt("ann").note


def test_two_files_of_one_canvas_submission_are_held(room, bring):
    bring({"leeann_11_100_final.ipynb": OLD, "leeann_11_101_scratch.ipynb": NEW})
    bring({"wusam_14_100_toy.ipynb": OLD, "wusam_14_101_toy-1.ipynb": NEW})
    assert room.receipt("ann").doubt and not room.receipt("sam2").doubt


def test_a_later_file_that_loses_an_answer_is_held(room, bring):
    bring({"leeann_11_100_toy.ipynb": OLD})
    assert "only it answers why" in bring({"leeann_11_101_toy.ipynb": work()})
    assert room.receipt("ann").doubt


def test_brightspaces_numbers_count_once_the_roster_is_seen_to_have_them(room, bring):
    senders = ("509-7 - Ann Lee", "12-7 - Zoë O'Neil", "13-7 - Sammy Wu")
    bring({f"{sender} - Feb 1, 2027 936 AM/a.ipynb": OLD for sender in senders}, status=1)
    assert room.placed().keys() == {"zoe", "sam1"}


def test_an_assignment_keeps_its_time_zone(room, bring):
    bring({"HW_ann_attempt_2027-02-01-12-00-00_a.ipynb": OLD}, "--timezone", "America/Los_Angeles")
    bring({"HW_ann_attempt_2027-02-01-15-00-00_a.ipynb": NEW})
    assert room.placed() == {"ann": NEW} and room.time("ann") == "2027-02-01 23:00"


def test_a_time_that_could_be_two_days_is_not_taken(room, bring):
    said = bring({"ann/a.ipynb": OLD, "ann/timestamp.txt": b"01/02/2027 18:00"})
    assert "no clear date" in said and room.time("ann") is None
