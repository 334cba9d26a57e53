"""One module for each course platform: whose file a name stands for, and its grade sheet."""

from tfdata_course.classroom.platforms import canvas, folders, moodle

# The first to recognise a path decides whose it is.
OWNER_RULES = (moodle.owner, folders.folder_owner, canvas.owner, folders.file_owner)
GRADE_SHEETS = {"canvas": canvas.grade_sheet, "moodle": moodle.grade_sheet}
