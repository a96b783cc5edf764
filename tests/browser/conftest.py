"""A real Chromium, which opens the reports as files."""

import shutil
from pathlib import Path

import pytest

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=_OFFLINE)


class Report:
    def __init__(self, page):
        self.page = page

    def open(self, path):
        self.page.goto(Path(path).resolve().as_uri())

    def press(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)

    def export(self, button, path):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=button).click()
        download.value.save_as(path)
        return Path(path).read_bytes()


@pytest.fixture
def report(browser, tmp_path, monkeypatch):
    """A fresh profile. The page must raise no error, open no dialogue and fetch nothing."""
    monkeypatch.chdir(tmp_path)
    context, faults = browser.new_context(offline=True), []
    page = context.new_page()
    page.set_default_timeout(10_000)
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    yield Report(page)
    context.close()
    assert not faults
