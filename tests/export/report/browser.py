"""A report in a real browser, driven through Selenium as a reader would use it."""

import csv
import io
import itertools
import os
import shutil
import subprocess
from base64 import b64decode

import pytest

DESKTOP, PHONE = (1280, 900), (390, 800)


def start(name, folder):
    """Skips unless both the browser and its driver are on PATH; Selenium is never left to fetch one."""
    webdriver = pytest.importorskip("selenium.webdriver")
    if name == "chromium":
        program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    else:
        program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip(f"{name} or its WebDriver is not on PATH")
    options = webdriver.ChromeOptions() if name == "chromium" else webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("--headless")
    if name == "chromium":
        for flag in ("gpu", "background-networking", "component-update", "smooth-scrolling"):
            options.add_argument(f"--disable-{flag}")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.add_experimental_option("prefs", {"download.default_directory": str(folder)})
        return webdriver.Chrome(options, webdriver.ChromeService(driver))
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(folder))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


class Browser:
    def __init__(self, name, folder):
        self.driver, self.folder = start(name, folder), folder
        self.errors, self.size, self._numbers = [], None, itertools.count()
        self.driver.script.add_javascript_error_handler(lambda error: self.errors.append(error.text))

    def open(self, table, view="", *, size=DESKTOP, scripts=True, title=None):
        """Without `scripts` the page is in a sandboxed frame, as a mail preview has it."""
        path = self.folder / f"report{next(self._numbers)}.html"
        table.write(path, title=title)
        self.driver.switch_to.default_content()
        if size != self.size:
            viewport = {"width": size[0], "height": size[1]}
            self.driver.browsing_context.set_viewport(self.driver.current_window_handle, viewport=viewport)
        self.path, self.size = path, size
        if not scripts:
            style = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0"
            frame = f'<!doctype html><iframe sandbox src="{path.name}" style="{style}"></iframe>'
            (path := path.with_suffix(".frame.html")).write_text(frame)
        self.driver.get(path.as_uri() + (view and f"#{view}"))
        if not scripts:
            self.driver.switch_to.frame(0)
        return self

    def go(self, view):
        """As if the address were edited."""
        self.driver.execute_async_script(
            "const [view, done] = arguments;"
            "addEventListener('hashchange', () => done(), {once: true}); location.hash = view;",
            view,
        )
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 30, poll_frequency=0.05).until(lambda _: condition())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        self.find(selector).click()

    def type(self, selector, keys):
        self.find(selector).send_keys(keys)

    def press(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def click_at(self, selector, x, y):
        """So many pixels from the element's top left corner."""
        from selenium.webdriver import ActionChains

        target = self.find(selector)
        self.run("arguments[0].scrollIntoView({block: 'center'})", target)
        x, y = round(x - target.size["width"] / 2), round(y - target.size["height"] / 2)
        ActionChains(self.driver, duration=0).move_to_element_with_offset(target, x, y).click().perform()

    def double_click(self, selector):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver, duration=0).double_click(self.find(selector)).perform()

    def box(self, selector):
        """Where the element is in the window."""
        return self.run(
            "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector
        )

    def choose(self, selector, value):
        from selenium.webdriver.support.select import Select

        Select(self.find(selector)).select_by_value(value)

    def texts(self, selector):
        """Of the elements that can be seen."""
        return self.run(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((e) => e.checkVisibility()).map((e) => e.textContent)",
            selector,
        )

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    @property
    def status(self):
        return self.text("#status")

    @property
    def view(self):
        return self.run("return location.hash.slice(1)")

    def cells(self, name):
        """The drawn cells of a column: text, or for a side its items."""
        return self.run(
            "return [...document.querySelectorAll('td')].filter((e) => e.dataset.column === arguments[0])"
            ".map((e) => e.matches('.items') ? [...e.querySelectorAll('.item')].map((i) => i.textContent)"
            " : e.textContent)",
            name,
        )

    def download(self):
        """The file that the button gives, under a name of its own."""
        self.click("#download")

        def arrived():
            unfinished = [*self.folder.glob("*.part"), *self.folder.glob("*.crdownload")]
            return not unfinished and [path for path in self.folder.glob("*.csv") if path.stat().st_size]

        (path,) = self.wait(arrived)
        self.downloaded_as = path.name
        (folder := self.folder / "downloads").mkdir(exist_ok=True)
        return path.rename(folder / f"{next(self._numbers)}.csv")

    def downloaded_rows(self):
        return list(csv.DictReader(io.StringIO(self.download().read_bytes().decode("utf-8-sig"), newline="")))

    def printed(self):
        """The PDF of the page on A4."""
        from selenium.webdriver.common.print_page_options import PrintOptions

        options = PrintOptions()
        options.set_page_size(PrintOptions.A4)
        options.shrink_to_fit = False
        (path := self.path.with_suffix(".pdf")).write_bytes(b64decode(self.driver.print_page(options)))
        return path

    def printed_pages(self):
        """The text of each page, laid out as on paper."""
        if not shutil.which("pdftotext"):
            pytest.skip("pdftotext is not on PATH")
        done = subprocess.run(["pdftotext", "-layout", self.printed(), "-"], capture_output=True, check=True)
        return done.stdout.decode().split("\f")[:-1]
