"""JupyterLab in Chromium, for the tests that click. SCREENSHOTS=folder saves pictures."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 90_000
MARKS = [
    pytest.mark.slow,
    pytest.mark.browser,
    pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH"),
]
# Jupyter's news and update checks would reach for the network.
CONFIG = """
c.LabApp.news_url = None
c.LabApp.extension_manager = "readonly"
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
c.LabApp.expose_app_in_browser = True
"""
expect.set_options(timeout=PATIENCE)


@contextlib.contextmanager
def server(arguments, folder, scratch, user=None, **overrides):
    """The link that `python arguments` prints, as a match whose groups are address and token."""
    log = scratch / "lab.log"
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")
    variables = os.environ | {name: str(scratch / name) for name in names}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables |= overrides
    (scratch / names[0]).mkdir()
    (scratch / names[0] / "jupyter_lab_config.py").write_text(CONFIG)
    command = [sys.executable, *arguments, "--no-browser"]
    with log.open("w") as file:
        started = psutil.Popen(
            command, cwd=folder, stdout=file, stderr=subprocess.STDOUT, env=variables, user=user
        )
    try:
        deadline = time.monotonic() + 120
        while not (found := re.search(r"(http://127[^/\s]+)\S+token=(\w+)", log.read_text())):
            assert started.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield found
    finally:
        for process in [*started.children(recursive=True), started]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


@contextlib.contextmanager
def lab(arguments, folder, scratch, **options):
    """A page logged in to the server that `python arguments` starts, and the server's address."""
    with server(arguments, folder, scratch, **options) as found, sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM)
        # Tall, because JupyterLab draws only the cells that are in view.
        page = chromium.new_page(viewport={"width": 1280, "height": 2600})
        page.route(re.compile(r"https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(PATIENCE)
        page.goto(found[0])
        yield page, found[1]


def screenshot(page, name):
    if folder := os.getenv("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))
