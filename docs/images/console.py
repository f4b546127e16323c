"""Takes console.png in headless Chromium: python docs/images/console.py"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from browsing import Page, chromium, served

with (
    TemporaryDirectory() as folder,
    chromium(Path(folder, "profile")) as driver,
    served(folder, "lab_string", "--set=link.watchdog=5") as address,
):
    (page := Page(driver)).open(address)
    page.shows("#findings", "Ready")
    page["#start"].click()
    page.shows("#phase", "running")
    time.sleep(1.5)
    for button, seconds in (("feedback", 1), ("pluck", 2.5), ("hold", 0), ("feedback", 0.9), ("pluck", 0.25)):
        page[f"#{button}"].click()
        time.sleep(seconds)
    driver.save_screenshot(Path(__file__).with_suffix(".png"))
