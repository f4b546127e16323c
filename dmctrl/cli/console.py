import os
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from dmctrl.cli.options import AsJson, PortName, Settings, flag, option
from dmctrl.cli.output import report, warn
from dmctrl.core.signals import on_ctrl_z


def console(
    rig: Annotated[str, typer.Argument(metavar="[RIG]", help="A rig file or an example, to open first.")] = "",
    port: PortName = "sim",
    controller: Annotated[str, option("C", "The first to offer. Only here may it be module:Class.")] = "",
    no_browser: Annotated[bool, flag("--no-browser", "Only print the address.")] = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Open the page from which a rig is checked, run and watched."""
    from dmctrl.console.folder import Folder
    from dmctrl.console.orders import Console, Given
    from dmctrl.console.server import serving
    from dmctrl.rigfile.loader import examples, parse_settings, rig_path
    from dmctrl.viz.verdict import UNCONFIRMED

    folder = Folder(Path())
    if rig and (path := rig_path(rig)) != examples().get(rig):
        path = Path(os.path.realpath(path))
        folder = folder if path.is_relative_to(folder.root) else Folder(path.parent)
        folder.read(rig := path.relative_to(folder.root).as_posix())
    desk = Console(folder, Given(rig, port, controller, parse_settings(settings or [])))

    def end_run(reason: str) -> None:
        warn([] if desk.close(reason) else [UNCONFIRMED])

    with on_ctrl_z(lambda: end_run("stopped"), then_suspend=True), serving(desk) as address:
        try:
            values = {"address": address, "folder": str(folder.root)}
            report(as_json, values, f"Console: {address}", f"Its files are under {folder.root}. Ctrl-C ends it.")
            if not no_browser:
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()  # some browsers block
            with suppress(KeyboardInterrupt):
                while True:
                    time.sleep(0.05)  # on Windows, only Ctrl-C cuts it short
        finally:
            end_run("interrupted")
