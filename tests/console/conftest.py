import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


# Not for the session: Playwright's event loop would stay in the way of other tests' `asyncio.run`.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "the console's tests need Chromium on PATH; `make browser` installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, api):
    """The console, not signed in. Whatever a test does, no script fails and no request goes anywhere else."""
    with browser.new_context() as context:
        page, urls, faults = context.new_page(), [], []
        context.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: line.text.startswith("Failed to load resource") or faults.append(line.text))
        page.goto(api.url + "/console")
        yield page
        assert faults == []
        assert [url for url in [*urls, page.url] if not url.startswith(api.url + "/") or api.key in url] == []
