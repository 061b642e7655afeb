"""The review page, in a real browser."""

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from benchmark.cleaning import clean_labels
from benchmark.datasets.importing.decisions import read_decisions


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())
        browser.execute_script("localStorage.clear()")
        browser.refresh()

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def choose(self, **values):
        for name, value in values.items():
            Select(self[f"#{name}"]).select_by_value(value)
            if name == "bulk":
                self.browser.switch_to.alert.accept()

    def titles(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((x) => x.title)"
        return self.browser.execute_script(script, selector)

    def download(self, folder):
        where = {"behavior": "allow", "downloadPath": str(folder)}
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior", where)
        self["#download"].click()
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: (folder / "decisions.csv").exists())
        return folder / "decisions.csv"


@pytest.fixture
def page(browser, dirty):
    yield Page(browser, dirty.run / "labels.html")
    assert [x for x in browser.get_log("browser") if x["level"] == "SEVERE"] == []


def test_filters_and_what_is_shown_beside_an_image(page, dirty):
    assert len(page.titles("#grid figure")) == 13
    page.choose(action="exclude")
    assert sorted(page.titles("#grid figure")) == ["empty.png", "leak.png"]
    page.choose(action="", reason="wrong label")
    Select(page["#class"]).select_by_visible_text(dirty.names[0])
    assert len(page.titles("#grid figure")) == 5
    page['#grid figure[title="00.png"]'].click()
    assert page["#finding"].text.startswith(f"The label may be wrong. Given: {dirty.names[1]}")
    assert page["#large img"].get_property("naturalWidth") == 80
    copy, *typical = page.titles("#beside figure")
    assert copy == "mirrored.jpg"
    true = {f"{n:02}.png": n % 3 for n in range(90)} | {"wide.png": 0}
    assert [true[file] for file in typical[:8]] == [0] * 4 + [1] * 4


def test_keys_decide_and_the_decisions_survive_a_reload(page, dirty, tmp_path):
    page.choose(reason="wrong label")
    files = page.titles("#grid figure")
    page.press("a", "r", "x", "c", "blü", Keys.ENTER, "x", "u", "j")
    assert (page["#progress"].text, page["#file"].text) == ("4 of 13 decided", files[5])
    page.browser.refresh()
    assert page.titles("#grid .decided") == files[:4]
    decisions = read_decisions(page.download(tmp_path), files, dirty.names)
    true = 0 if files[0] == "mirrored.jpg" else int(files[0][:2]) % 3
    assert [decisions[file][:2] for file in files[:4]] == [
        (true, False),
        (None, False),
        (None, True),
        (2, False),
    ]


def test_a_whole_filter_is_decided_and_undone_at_once(page, dirty, tmp_path):
    page.choose(action="fix")
    page.press("r")
    page.choose(bulk="accept")
    assert page["#progress"].text == "9 of 13 decided"
    page["#undo"].click()
    assert page["#progress"].text == "1 of 13 decided"
    page.choose(action="exclude", bulk="accept")
    files = [path.name for path in dirty.photos.iterdir()]
    decisions = read_decisions(page.download(tmp_path), files, dirty.names)
    assert {file for file, x in decisions.items() if x.excludes and x.in_bulk} == {
        "empty.png",
        "leak.png",
    }


def test_a_long_list_is_drawn_as_one_scrolls(browser, tmp_path):
    true = np.arange(1000) % 2
    features = np.random.default_rng(0).normal(size=(1000, 4)) + 12 * np.eye(4)[true]
    clean_labels(features, np.where(np.arange(1000) < 100, true, -1), rounds=1).write(tmp_path)
    page = Page(browser, tmp_path / "labels.html")
    drawn = len(page.titles("#grid figure"))
    assert drawn <= 240
    browser.execute_script("scrollTo(0, document.body.scrollHeight)")
    WebDriverWait(browser, 60, 0.05).until(lambda _: len(page.titles("#grid figure")) > drawn)
    page.choose(reason="filled blank", bulk="accept")
    assert page["#progress"].text.startswith("900 of")
