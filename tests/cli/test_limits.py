"""What is past a size limit is refused before it costs much: in a process with a cap on its memory and its CPU time."""

import io
import json
import re
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
from scipy.io import savemat

from dmctrl.symbolic.expression import parse

# Each case gets a process of its own, forked once the libraries have loaded.
CAPPED = """
import json, os, resource, sys
from dmctrl import launch, load_plan, load_rig, plan, simulate, sweep
from dmctrl.tables.table import read_table

for call in json.load(sys.stdin):
    if not os.fork():
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 768 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (4, 4))
        try:
            eval(call)
            print("accepted")
        except Exception as error:
            print(repr(error))
        sys.stdout.flush()
        os._exit(0)
    if status := os.wait()[1]:
        print("ended with", status, flush=True)
"""


def saved(name, content=b"", size=None):
    with Path(name).open("wb") as stream:
        stream.write(content if isinstance(content, bytes) else content.encode())
        stream.truncate(size)
    return repr(name)


def with_density(term):
    return f"load_rig('lab_string', {{'model.type': None, 'model.lagrangian': 'rho*u_t**2 - N*u_x**2 + {term}'}})"


def nested(form, times):
    return form.format(nested(form, times - 1)) if times else "u"


def packed_mat(mebibytes):
    """Zeros, in one compressed variable. A full flush makes a block that can be repeated."""
    packer = zlib.compressobj()
    first, block = (packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    packed = first + block * mebibytes
    return b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed)) + packed


def mat_with_a_vast_cell():
    savemat(stream := io.BytesIO(), {"s": {"c": np.array([[1, "a", 2, "b", 3]], object)}})
    return stream.getvalue().replace(struct.pack("<ii", 1, 5), struct.pack("<ii", 2**15, 2**15))


def npz_that_claims(name, size):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
        archive.getinfo(name).file_size = size
    return stream.getvalue()


def test_each_refusal_is_quick_and_small():
    doubling = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    repeated = f"a: &a {'x' * 200_000}\nb: [{'*a, ' * 9000}]"
    lets = "".join(f"- let: {{name: a, value: {'$(var a)' * 9 if n else 'x'}}}\n" for n in range(40))
    wide_motion = "0" + ",1" * 4000 + "\n1" + ",1" * 4000
    fine = "'model.grid.nodes': 1001, 'model.step': 1e-5"
    cases = {
        f"load_rig({saved('big.yaml', size=2**34)})": "256 KiB",
        f"load_rig({saved('deep.yaml', 'a: ' + '[' * 100_000)})": "nest 20 deep",
        f"load_rig({saved('doubling.yaml', doubling)})": "20000 values",
        f"load_rig({saved('repeated.yaml', repeated)})": "expand a file to 1024 KiB",
        "load_rig('/dev/zero')": "not a file",
        "launch('big.yaml')": "256 KiB",
        f"launch({saved('lets.yaml', 'launch:' + chr(10) + lets)})": "16384 characters",
        with_density("9**9**9**9*u"): "exponent",
        with_density(nested("({})**99", 9)): "exponent",
        with_density(nested("sqrt({} + 2)", 25)): "nested more than 10",
        with_density("*".join(f"(u + u_x + {n})" for n in range(50))): "50,000 operations",
        with_density("+".join([f"max({', '.join(f'sin(u + {n})' for n in range(8))})"] * 8)): "40 arguments",
        with_density(f"u**2*{nested('cosh(sqrt({}))', 4).replace('(u)', '(x/9)')}"): "accepted",
        with_density("u**2*12**(99999999/100000007)"): "accepted",
        "load_rig('clamped_plate', {'model.grid.nodes': [100_001, 100_001]})": "33333 at most",
        f"simulate(load_rig('lab_string', {{{fine}}}), 10)": "past the limit",
        f"plan(load_rig('lab_string', {{{fine}, 'plan.steps': 10**6}}))": "past the limit",
        "sweep('lab_string', 't.csv', vary=dict.fromkeys('abcdefghi', '1:9:9'), duration=1)": "100000 cases",
        "read_table('big.yaml')": "limit is 64 MiB",
        f"read_table({saved('long.csv', b'1' + bytes([10]) * 11_000_000)})": "10,000,000 lines",
        f"read_table({saved('wide.csv', ('1,' * 99_000 + chr(10)) * 30)})": "4096 columns",
        f"read_table({saved('packed.mat', packed_mat(4000))})": "damaged",
        f"read_table({saved('cell.mat', mat_with_a_vast_cell())})": "more than there is room for",
        f"load_rig('paper_sim2').plant.model.target_levels({saved('motion.csv', wide_motion)}, 50_000)": "accepted",
        "load_plan('big.yaml')": "more than 2 GiB",
        f"load_plan({saved('packed.npz', npz_that_claims('q.npy', 2**31 + 1))})": "unpacks to more than 2 GiB",
        f"load_plan({saved('meta.npz', npz_that_claims('meta.npy', 2**30))})": "more than 64 MiB",
    }
    done = subprocess.run([sys.executable, "-c", CAPPED], input=json.dumps(list(cases)), capture_output=True, text=True)
    Path("big.yaml").unlink()
    assert not done.stderr
    outcomes = zip(cases.items(), done.stdout.splitlines(), strict=True)
    assert not {
        call: outcome for (call, expected), outcome in outcomes if not re.match(f"(InputError.*)?{expected}", outcome)
    }


def test_a_lagrangian_of_real_size_is_within_the_limits():
    """A chain of nine point masses, with the velocity of each written out."""

    def speed(function, count):
        return "+".join(f"l*{function}(q{n})*q{n}_t" for n in range(count))

    text = "+".join(f"m/2*(({speed('cos', count)})**2+({speed('sin', count)})**2)" for count in range(1, 10))
    names = ["l", "m", *(f"q{n}{rate}" for n in range(9) for rate in ("", "_t"))]
    assert len(parse(text, names).free_symbols) == len(names)
