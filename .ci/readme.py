"""Runs one of the README's commands as printed: `python3 .ci/readme.py open`, or `test`."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
START_PAGE = "notebooks/00_start.ipynb"
INSTALL_SECONDS = 900


def printed(root: Path, lead_in: str) -> str:
    """The one-line code block under the README's paragraph that begins with `lead_in`."""
    text = (root / "README.md").read_text("utf-8")
    found = re.search(rf"^{lead_in}(?:.+\n)+\n```\n(.+)\n```", text, re.MULTILINE)
    assert found, f"The README has no one-line command under {lead_in!r}."
    return found[1]


@contextlib.contextmanager
def serving(command: str, clone: Path, env: dict[str, str]) -> Iterator[tuple[str, str]]:
    """The address and the token of the JupyterLab that `command` starts."""
    log = clone.with_name("lab.log")
    with log.open("w") as file:
        shell = subprocess.Popen(
            command,
            shell=True,
            cwd=clone,
            env=env,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + INSTALL_SECONDS
        while not (link := re.search(r"(http://127[^/\s]+)\S+token=(\w+)\s", log.read_text())):
            assert shell.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield link[1], link[2]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def open_course(scratch: Path) -> None:
    clone = scratch / "mon cours é"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    command = printed(clone, "Open the course")
    # A new home for the working folder, with the real one's download cache and index settings.
    env = {
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        "XDG_CONFIG_HOME": str(Path.home() / ".config"),
        **os.environ,
        "HOME": str(scratch),
        "BROWSER": "true",
    }
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving(command, clone, env) as (address, token):
        with direct.open(f"{address}/?token={token}", timeout=60) as page:
            assert START_PAGE in page.url and b"jupyter-config-data" in page.read(), page.url
        with direct.open(f"{address}/api/contents/{START_PAGE}?token={token}", timeout=60) as page:
            assert "Pick a route" in json.dumps(json.load(page)["content"])
    assert (clone / ".venv/bin/pip").exists(), "Messages tell the learner to run pip."
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=clone)

    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--"]
    subprocess.run([*offline, "sh", "-c", f"{command} --copy-only"], cwd=clone, env=env, check=True)
    print("readme: the course opened from a fresh clone, and the command ran again offline")


if sys.argv[1:] == ["open"]:
    with tempfile.TemporaryDirectory() as folder:
        open_course(Path(folder))
elif sys.argv[1:] == ["test"]:
    sys.exit(subprocess.call(printed(ROOT, "Run the tests"), shell=True, cwd=ROOT))
else:
    sys.exit(__doc__)
