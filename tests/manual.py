"""Follow a page of the manual as a reader would, or take one block from it.

As a script, `manual.py PAGE` follows that page with the dmctrl of the Python that runs it, and `manual.py PAGE PHRASE`
prints the block that holds the phrase.
"""

import json
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))}
FILE_NAME = re.compile(r"(?:#|<!--) (\w+\.(?:py|yaml|csv|urdf))(?: -->)?\n")
_SECTION = re.compile(r"# in (\w+\.yaml)\n(\w+:)")


def blocks(page):
    """The language and the text of each, also of one that is indented or names no language."""
    fenced = re.findall(r"(?ms)^ *(```+|~~~+)([^\n]*)\n(.*?)^ *\1", PAGES[page].read_text(encoding="utf-8"))
    return [(language, textwrap.dedent(text)) for _, language, text in fenced]


def block(page, phrase):
    """Give both as literals: test_docs.py reads the calls, here and in `commands`, to see which blocks are run."""
    (text,) = (text for _, text in blocks(page) if phrase in text)
    return text


def commands(page, phrase):
    """The words of each line of that block."""
    return [shlex.split(line, comments=True) for line in block(page, phrase).splitlines()]


def is_followed(language, text):
    return language in ("sh", "python") or bool(FILE_NAME.match(text) or _SECTION.match(text))


def in_a_new_python(*words):
    return subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True, timeout=300)


def follow(page, dmctrl=lambda *words: in_a_new_python("dmctrl", *words)):
    """In the present folder. Returns the JSON of each dmctrl command."""
    said = []
    for language, text in blocks(page):
        if named := FILE_NAME.match(text):
            Path(named[1]).write_text(text, encoding="utf-8")
        elif named := _SECTION.match(text):  # in place of that section, which is the last
            before = Path(named[1]).read_text(encoding="utf-8").partition(f"\n{named[2]}")[0]
            Path(named[1]).write_text(f"{before}\n{text}", encoding="utf-8")
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            said += filter(None, (_command(line, dmctrl) for line in text.splitlines()))
    return said


def _command(line, dmctrl):
    """The simulator takes the place of a board."""
    program, *words = shlex.split(line.partition(" > ")[0].replace("--port /dev/ttyACM0", "--lockstep"), comments=True)
    if program == "cc":
        subprocess.run(line, shell=True, check=True)
        return None
    done = dmctrl(*words, "--json") if program == "dmctrl" else in_a_new_python(program, *words)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return json.loads(done.stdout) if program == "dmctrl" else None


if __name__ == "__main__":
    if len(sys.argv) == 2:
        follow(sys.argv[1])
    else:
        sys.stdout.write(block(*sys.argv[1:]))
