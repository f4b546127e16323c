"""A plate of 30,000 degrees of freedom from scikit-fem: how near its frequencies are, and what `check` costs."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import skfem
from scipy import io
from scipy.sparse.linalg import eigsh
from skfem.helpers import dd, ddot, eye, trace

E, NU, DENSITY, THICKNESS = 7e10, 0.33, 2700.0, 2e-3
RIG = """format: 1
model: {{type: matrices, mass: M.mtx, stiffness: K.mtx, step: 1e-3, damping: {{ratios: [0.005]}}}}
initial: {{displacement: {{dof{corner}: 1e-3}}}}
actuators: {{coil: {{dof: {inside}, limit: 5, bandwidth: 500}}}}
sensors: {{probe: {{dof: {corner}, range: 5e-3, noise: 1e-6, bandwidth: 500}}}}
"""


@skfem.BilinearForm
def bending(u, v, _):
    moments = (1 - NU) * dd(u) + NU * eye(trace(dd(u)), 2)
    return E * THICKNESS**3 / 12 / (1 - NU**2) * ddot(moments, dd(v))


def write_plate(folder, cells=(100, 75)):
    """Aluminium, 0.4 by 0.3 m and clamped along x = 0, in Morley triangles. Returns its ten lowest frequencies."""
    mesh = skfem.MeshTri.init_tensor(np.linspace(0, 0.4, cells[0] + 1), np.linspace(0, 0.3, cells[1] + 1))
    basis = skfem.Basis(mesh, skfem.ElementTriMorley())
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    inertia = skfem.BilinearForm(lambda u, v, _: DENSITY * THICKNESS * u * v)
    M, K = (form.assemble(basis)[free][:, free] for form in (inertia, bending))
    io.mmwrite(folder / "M.mtx", M)
    io.mmwrite(folder / "K.mtx", K)

    def dof(x, y):
        return np.searchsorted(free, basis.nodal_dofs[0, np.hypot(mesh.p[0] - x, mesh.p[1] - y).argmin()]) + 1

    (folder / "plate.yaml").write_text(RIG.format(corner=dof(0.4, 0.3), inside=dof(0.38, 0.28)))
    return len(free), np.sort(np.sqrt(eigsh(K, 10, M, sigma=0, return_eigenvectors=False))) / (2 * np.pi)


def main():
    with tempfile.TemporaryDirectory() as folder:
        size, hertz = write_plate(Path(folder))
        started, fresh = time.perf_counter(), os.environ | {"DMCTRL_CACHE": folder}
        command = [sys.executable, "-m", "dmctrl", "check", "plate.yaml", "--json"]
        report = json.loads(subprocess.run(command, cwd=folder, env=fresh, stdout=subprocess.PIPE, check=True).stdout)
    error = np.abs(report["frequencies_hz"] / hertz - 1).max()
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"{size} degrees of freedom, frequencies within {error:.1e}, stable: {report['stable']}")
    print(f"check took {time.perf_counter() - started:.1f} s and {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
