"""The `dmctrl` command in a process of its own, forked from one that has the libraries loaded.

Loading them is most of a short command's time. The fixture `start`, and .ci/check-install, start from nothing.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "dmctrl.cli.main",
        "dmctrl.viz.plots",
        "dmctrl.jobs.checking",
        "dmctrl.jobs.fitting",
        "dmctrl.jobs.running",
        "matplotlib.backends.backend_agg",
    ]
)


def _command(words, folder, environment, outputs):
    from dmctrl.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), number)
    sys.argv = ["dmctrl", *words]
    main()


def run(words, timeout):
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        outputs = out.name, err.name
        process = _FORKS.Process(target=_command, args=(words, Path.cwd(), dict(os.environ), outputs))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(words, timeout)
        return subprocess.CompletedProcess(words, process.exitcode, *(Path(output).read_text() for output in outputs))
