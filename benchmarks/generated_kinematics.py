"""The C of `derive --kinematics`, compiled and called."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from measuring import scratch

from dmctrl.core.native import warning_flags
from dmctrl.jobs.triangularising import triangularised

_SWEEP = """#include <string.h>
extern const double kinematics_first[];
int kinematics(const double *q, double *x);
int sweep(int rows, int inputs, int outputs, const double *q, double *x)
{
    int failed = 0;
    for (int row = 0; row < rows && !failed; row++, q += inputs, x += outputs) {
        memcpy(x, row ? x - outputs : kinematics_first, (size_t)outputs * sizeof *x);
        failed = kinematics(q, x);
    }
    return failed;
}
"""


class Compiled:
    """With `is_whole` its loops are one block, which Newton's method solves from the row before."""

    def __init__(self, rig, is_whole=False):
        self.found, folder = triangularised(rig, is_whole), Path(tempfile.mkdtemp(dir=scratch("any").parent))
        (folder / "kinematics.c").write_text(self.found["c"])
        (folder / "sweep.c").write_text(_SWEEP)
        flags = [*warning_flags(), "-Werror", "-O2", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, "kinematics.c", "sweep.c", "-lm", "-o", "built.so"], cwd=folder, check=True)
        self._library = ctypes.CDLL(str(folder / "built.so"))

    def __call__(self, q):
        """The block that failed or 0, and each output's column by name."""
        q, x = np.ascontiguousarray(q, float), np.zeros((len(q), len(self.found["outputs"])))
        failed = self._library.sweep(*q.shape, x.shape[1], *(ctypes.c_void_p(array.ctypes.data) for array in (q, x)))
        return failed, dict(zip(self.found["outputs"], x.T, strict=True))
