"""Finding things on the page as a reader does: by role and name."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.web.support import TOKEN

PHONE = {"width": 390, "height": 700}
POLL_ONLY_IF_ASKED = """{
  const every = setInterval;
  window.setInterval = (poll) => every(() => sessionStorage.polls && poll(), 1000);
}"""


def program(*names):
    search = f"{os.environ['PATH']}:/usr/sbin"
    if path := next(filter(None, (shutil.which(name, path=search) for name in names)), None):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")


def open_live(tab, url, client):
    """The page does not poll, so whatever it learns comes by the event stream."""
    tab.add_init_script(POLL_ONLY_IF_ASKED)
    tab.goto(f"{url}/#token={TOKEN}&project={client.project_id}")
    expect(tab.locator("#connection")).to_have_text("Live")
    return tab


def start_polling(page):
    """The landing queue and a fleet's slots change with no event, so only a poll shows them."""
    page.evaluate("sessionStorage.polls = true")


def panel(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def link(place, name):
    return place.get_by_role("link", name=name)


def column(page, name):
    return page.get_by_role("group", name=name)


def view(page, name):
    tab = link(page.get_by_role("navigation", name="Views"), name)
    tab.click()
    expect(tab).to_have_attribute("aria-current", "page")


def need(page, text):
    return panel(page, "Needs you").get_by_role("listitem").filter(has_text=text)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def size_of(page):
    return page.evaluate("[document.documentElement.scrollWidth, document.body.scrollHeight]")
