# Set-up: installs the course if it is missing.
# @title Set-up: installs the course if it is missing { display-mode: "form" }
import importlib.util

KEEP_ON_DRIVE = False  # @param {type:"boolean"}
SOURCE = ""


def install_course(source: str, keep_on_drive: bool) -> None:
    import re
    import shutil
    import subprocess
    import sys
    import tempfile
    from pathlib import Path

    colab = sys.modules.get("google.colab")
    kept, uploaded = Path("/content/drive/MyDrive/tfdata-course"), Path("/content/course-upload")
    if colab and keep_on_drive:
        importlib.import_module("google.colab.drive").mount("/content/drive")
        kept.mkdir(exist_ok=True)

    if importlib.util.find_spec("tfdata_course") is None:
        with tempfile.TemporaryDirectory() as scratch:
            if not source:
                patterns = ("tfdata_course-*.whl", "tfdata-course*.zip")
                found = [p for at in (Path(), kept) for name in patterns for p in at.glob(name)]
                if colab and not found:
                    print("Upload the course's .whl file, or a zip of its repository.")
                    found = [*map(Path, importlib.import_module("google.colab.files").upload())]
                if not found:
                    raise SystemExit("Put the course's .whl beside this notebook; run this again.")
                newest = max(found, key=lambda path: path.stat().st_mtime)
                name = re.sub(r" ?\(\d+\)", "", newest.name)  # pip refuses a second copy's name
                source = str(shutil.copy(newest, Path(scratch, name)))
            command = [sys.executable, "-m", "pip", "install", source]
            if (pip := subprocess.run(command, capture_output=True)).returncode:
                raise SystemExit(f"The course was not installed:\n{pip.stderr.decode()[-800:]}")
            if colab:
                shutil.copytree(scratch, uploaded, dirs_exist_ok=True)
        importlib.invalidate_caches()
        print("The course is installed.")
        if colab and not kept.is_dir():
            print("Your progress will be lost when this runtime ends. KEEP_ON_DRIVE would keep it.")

    if colab and keep_on_drive:
        for path in uploaded.glob("*"):
            shutil.copy(path, kept)
        print("From your next check on, all your progress is kept on your Drive.")


install_course(SOURCE, KEEP_ON_DRIVE)
