"""Headless Chromium, and the console's server without it."""

import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import websocket
from selenium import webdriver
from selenium.webdriver import ActionChains

from helpers import wait_until

SHOTS = os.environ.get("DMCTRL_SCREENSHOTS")  # a folder, for looking at every screen


@contextmanager
def chromium(profile):
    programs = [shutil.which(program) for program in ("chromium", "chromedriver")]
    if not all(programs):
        pytest.skip("install chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    quiet = "disable-background-networking disable-component-update disable-sync disable-quic no-first-run"
    for flag in f"headless disable-gpu {quiet}{' no-sandbox' * (os.geteuid() == 0)}".split():
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument(f"--user-data-dir={profile}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        size = {"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        yield driver


@contextmanager
def served(folder, *words):
    """The address of `dmctrl console`, which runs in that folder."""
    command = [sys.executable, "-m", "dmctrl", "console", *words, "--no-browser", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder) as process:
        try:
            yield json.loads(process.stdout.readline())["address"]
        finally:
            process.send_signal(signal.SIGINT)


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, address, scheme="light"):
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        self.driver.get(address if "://" in str(address) else Path(address).resolve().as_uri())

    def __getitem__(self, selector):
        return self.driver.find_element("css selector", selector)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def until(self, condition, seconds=90):
        try:
            wait_until(condition, seconds, pause=0.1)
        except AssertionError:
            raise AssertionError(f"timed out, with the page showing:\n{self.text('body')}") from None

    def shows(self, selector, words):
        self.until(lambda: words in self.text(selector))

    def tab_to(self, selector):
        """By the Tab key alone."""
        for _ in range(80):
            if self.run("return document.activeElement.matches(arguments[0])", selector):
                return
            self.keys("\t")
        raise AssertionError(f"Tab does not reach {selector}")

    def keys(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def enter(self, selector, text):
        self[selector].clear()
        self[selector].send_keys(text)

    def picture(self, selector):
        return self.run("return document.querySelector(arguments[0])?.toDataURL()", selector)

    def moves(self, selector, nudge=lambda: None):
        pictures = set()
        self.until(lambda: nudge() or pictures.add(self.picture(selector)) or len(pictures) > 3)

    def look(self, name):
        """Nothing sticks out sideways, and any STOP is in sight."""
        assert self.run("return document.documentElement.scrollWidth <= innerWidth")
        stop = self.run("return document.getElementById('stop')?.getBoundingClientRect().toJSON()")
        assert stop is None or (stop["top"] >= 0 and stop["bottom"] < 720 and stop["right"] <= 1280)
        if SHOTS:
            self.driver.save_screenshot(f"{SHOTS}/{name}.png")

    def errors(self):
        entries = self.driver.get_log("browser")
        return [entry["message"] for entry in entries if entry["source"] != "network"]


def ask(address, method, path, body=None, **headers):
    parts = urlsplit(address)
    with closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request(method, path if path.startswith("/") else parts.path + path, body, headers)
        answer = connection.getresponse()
        return answer.status, answer.read()


def origin_of(address):
    return f"http://{urlsplit(address).netloc}"


def order(address, which, **values):
    status, content = ask(address, "POST", f"orders/{which}", json.dumps(values), Origin=origin_of(address))
    return json.loads(content) | ({} if status == 200 else {"status": status})


def stop(address):
    return ask(address, "POST", "stop", Origin=origin_of(address))[0]


class Listener:
    """It takes the news as a page does."""

    def __init__(self, address, origin=None):
        place = "ws" + address.removeprefix("http") + "news"
        self._line = websocket.create_connection(place, 60, origin=origin or origin_of(address), http_no_proxy=["*"])
        self.status, self.news, self.drive = {}, {}, None

    def next(self):
        self._line.send(json.dumps(self.drive))
        self.news |= json.loads(self._line.recv())
        self.status = self.news["status"]
        return self.status

    def until(self, condition):
        wait_until(lambda: condition(self.next()))
        return self.status

    def reaches(self, phase):
        return self.until(lambda status: status["phase"] == phase)

    def close(self):
        self._line.shutdown()
