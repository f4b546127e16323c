"""Starts the console by the command that it is given, fetches its page with every script and style, and ends it."""

import json
import os
import re
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

fetch = build_opener(ProxyHandler({})).open
no_browser = os.environ | {"BROWSER": "true"}
with subprocess.Popen([*sys.argv[1:], "--json"], stdout=subprocess.PIPE, env=no_browser) as console:
    try:
        address = json.loads(console.stdout.readline())["address"]
        parts = re.findall(r'(?:src|href)="([^"]+\.(?:js|css))"', fetch(address, timeout=60).read().decode())
        assert "console.js" in parts, parts
        for part in parts:
            assert fetch(address + part, timeout=60).read(), f"{part} is empty"
    finally:
        console.terminate()
assert console.returncode == 143, console.returncode
