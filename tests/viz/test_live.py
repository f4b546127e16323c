"""The live page: in a real browser, and its server against other pages and stalled clients."""

import http.client
import json
import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from selenium import webdriver

import dmctrl
from helpers import applied, wait_until

NAME = "<img><script>alert(1)</script>"
PICTURE = 'return document.getElementById("shape").toDataURL()'
COLOURS = """
const canvas = document.getElementById(arguments[0]);
const data = new Uint32Array(canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer);
return data.map((pixel, at) => pixel == arguments[1] ? at : 0).filter(Boolean).join();
"""
BLUE, BLACK = 0xFFB4771F, 0xFF28211C  # as a canvas stores the first curve's colour, and the truth's


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    programs = [shutil.which(program) for program in ("chromium", "chromedriver")]
    if not all(programs):
        pytest.skip("install chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    quiet = "disable-background-networking disable-component-update disable-sync disable-quic no-first-run"
    for flag in f"headless disable-gpu window-size=1200,860 {quiet}{' no-sandbox' * (os.geteuid() == 0)}".split():
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.add_argument(f"--user-data-dir={tmp_path_factory.mktemp('profile')}")
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


def address_of(process):
    while not (line := process.stderr.readline()).startswith("Live page: "):
        assert line
    return line.split()[-1]


def ask(address, method, path, **headers):
    with closing(http.client.HTTPConnection(urlsplit(address).netloc, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.status, answer.read()


def test_the_page_shows_the_run_and_its_button_stops_it(browser, start):
    renamed = ["--set=actuators.left=null", f"--set=actuators.{NAME}={{node: 2, limit: 2, full_scale: 2}}"]
    running = start(
        "run", "paper_sim2", "--controller=mpc", *renamed, "--set=link.watchdog=5", "--live", "--log=run.mcap", "--json"
    )
    browser.get(address_of(running))

    def text(name):
        return browser.find_element("id", name).text

    wait_until(lambda: text("state") == "active" and float(text("counts").split()[0]) > 2)
    first = browser.execute_script(COLOURS, "shape", BLUE)
    wait_until(lambda: browser.execute_script(COLOURS, "shape", BLUE) != first)
    for chart, colour in (("shape", BLUE), ("shape", BLACK), ("forces", BLUE), ("energy", BLACK), ("timing", BLUE)):
        assert browser.execute_script(COLOURS, chart, colour), chart
    assert NAME in browser.find_element("tag name", "main").text
    assert not browser.find_elements("tag name", "img")
    browser.save_screenshot("page.png")

    browser.find_element("id", "stop").click()
    result = json.loads(running.communicate(timeout=60)[0])
    assert (running.returncode, result["stop_reason"], result["disarm_confirmed"]) == (130, "stopped", True)
    assert np.abs(applied(dmctrl.load_log("run.mcap"))).max() > 0.5
    wait_until(lambda: text("state") in ("stopped", "no connection"))


def test_the_page_shows_a_moving_surface(browser, start):
    coarse = ["--set=model.grid.nodes=[11, 9]", "--set=model.damping=null", "--set=link.watchdog=5"]
    running = start("run", "clamped_plate", "--controller=none", *coarse, "--live")
    browser.get(address_of(running))
    wait_until(lambda: browser.execute_script("return shapeSize") > 5e-5)
    pictures = set()
    wait_until(lambda: pictures.add(browser.execute_script(PICTURE)) or len(pictures) > 3)
    assert browser.find_element("id", "state").text == "active"
    assert browser.find_element("id", "shape").size["height"] == 380
    browser.save_screenshot("page.png")
    browser.find_element("id", "stop").click()
    assert running.wait(60) == 130


def test_only_its_own_page_is_answered_nothing_arms_and_stop_ends_the_wait_for_a_trigger(start):
    waiting = ["--set=control.trigger=pin", "--set=sim.release=600", "--set=link.watchdog=5"]
    running = start("run", "paper_sim2", "--controller=none", *waiting, "--live", "--json")
    address = address_of(running)
    origin, port = address.rstrip("/"), urlsplit(address).port
    listeners = [line.split()[1] for line in Path("/proc/net/tcp").read_text().splitlines() if line.split()[3] == "0A"]
    assert [listener for listener in listeners if listener.endswith(f":{port:04X}")] == [f"0100007F:{port:04X}"]
    wait_until(lambda: json.loads(ask(address, "GET", "/state")[1])["state"] == "active")

    assert ask(address, "GET", "/state", Host=f"elsewhere.invalid:{port}")[0] == 403
    assert ask(address, "GET", "/state", Origin="http://elsewhere.invalid")[0] == 403
    for headers in ({}, {"Origin": "null"}, {"Origin": f"http://127.0.0.1:{port + 1}"}):
        assert ask(address, "POST", "/stop", **headers)[0] == 403
    for method, path in (("GET", "/stop"), ("POST", "/arm"), ("GET", "/live_process.py")):
        assert ask(address, method, path, Origin=origin)[0] == 404
    assert running.poll() is None
    assert ask(address, "POST", "/stop", Origin=origin)[0] == 200
    result = json.loads(running.communicate(timeout=60)[0])
    assert (result["stop_reason"], result["disarm_confirmed"], result["ticks"]) == ("stopped", True, 0)


def test_ticks_go_on_while_a_browser_the_server_and_the_recorder_all_stand_still():
    """Far more is sent meanwhile than a socket holds, so a loop that waited for any of them would never end."""
    addresses, frozen, stalled = [], [], socket.socket()

    def watch(fraction):
        if fraction and not frozen:
            stalled.connect(("127.0.0.1", urlsplit(addresses[0]).port))
            stalled.sendall(b"GET /state HTTP/1.1\r\n")
            assert ask(addresses[0], "GET", "/state")[0] == 200
            for child in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
                if Path(f"/proc/{child}/cmdline").read_bytes().endswith((b"log.process\0", b"live_process\0")):
                    frozen.append(int(child))
                    os.kill(int(child), signal.SIGSTOP)
        if fraction > 0.999:
            for child in frozen:
                os.kill(child, signal.SIGCONT)

    options = {"controller": "none", "lockstep": True, "duration": 3, "log": "run.mcap", "progress": watch}
    with stalled:
        result = dmctrl.run(dmctrl.load_rig("lab_string"), live=addresses.append, **options)
    assert (len(frozen), result.ticks, result.missed, result.warnings) == (2, 3000, 0, [])
    assert len(dmctrl.load_log("run.mcap").t) == 3001


def test_a_recorder_that_dies_is_reported_while_the_run_goes_on(start):
    running = start("run", "paper_sim2", "--controller=none", "--set=link.watchdog=5", "--live", "--log=run.mcap")
    address = address_of(running)

    def state():
        return json.loads(ask(address, "GET", "/state")[1])

    wait_until(lambda: state()["t"] > 0)
    for child in Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text().split():
        if b"log.process" in Path(f"/proc/{child}/cmdline").read_bytes():
            os.kill(int(child), signal.SIGKILL)
    wait_until(lambda: state()["warnings"])
    assert ("is not being recorded" in state()["warnings"][0], state()["state"]) == (True, "active")
    running.send_signal(signal.SIGINT)
    assert "run.mcap is incomplete" in running.communicate(timeout=60)[1]


def stop_when_active(address):
    wait_until(lambda: json.loads(ask(address, "GET", "/state")[1])["state"] == "active")
    ask(address, "POST", "/stop", Origin=address.rstrip("/"))


def test_stop_ends_the_wait_for_a_trigger_off_the_main_thread_too():
    rig = dmctrl.load_rig("paper_sim2", {"control.trigger": "pin", "sim.release": 600, "link.watchdog": 5})
    with ThreadPoolExecutor() as pool:
        options = {"controller": "none", "live": lambda address: pool.submit(stop_when_active, address)}
        result = pool.submit(dmctrl.run, rig, **options).exception().result
    assert (result.stop_reason, result.disarm_confirmed, result.ticks) == ("stopped", True, 0)


def test_stop_ends_a_controller_that_blocks():
    addresses, woke = [], []

    class Blocks:
        def update(self, _):
            pool.submit(stop_when_active, addresses[0])
            woke.append(time.sleep(60))

    with ThreadPoolExecutor() as pool, pytest.raises(dmctrl.RunInterrupted, match="stopped"):
        dmctrl.run(dmctrl.load_rig("lab_string"), controller=Blocks, lockstep=True, duration=1, live=addresses.append)
    assert not woke


@pytest.mark.parametrize(
    ("rig", "motion"),
    [
        ("cart_pendulum", "initial.position={hinge: 2}"),
        ("flexible_link", "loads={shake: {joint: shoulder, tone: 3, amplitude: 0.3}}"),
    ],
    ids=["rigid", "flexible"],
)
def test_the_page_shows_a_swinging_linkage(browser, start, rig, motion):
    running = start("run", rig, "--controller=none", f"--set={motion}", "--set=link.watchdog=5", "--live")
    browser.get(address_of(running))
    drawings = set()
    wait_until(lambda: drawings.add(browser.execute_script(COLOURS, "shape", BLACK)) or len(drawings) > 3)
    assert "ground" in browser.find_element("tag name", "main").text
    browser.save_screenshot("page.png")
    browser.find_element("id", "stop").click()
    assert running.wait(60) == 130
