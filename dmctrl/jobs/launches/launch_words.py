"""Substitutions in a launch file's values, and a command's words. What is substituted is never split or read again."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dmctrl.core.errors import InputError, did_you_mean, quoted

MAX_CHARACTERS = 16_384  # of one value, after substitution
# A backslash guards a dollar sign, a space or a quote. Any other stands for itself, as in a Windows path.
_BACKSLASH = r"""\\(?![\s'"])"""
_SPECIAL = re.compile(rf"\\\$|{_BACKSLASH}|\$\((?:([^()]*)\))?")
_SLOT = "\0"  # no command can hold one


@dataclass(frozen=True)
class Scope:
    variables: dict[str, str]
    environment: Mapping[str, str]
    folder: Path

    def text(self, template: str) -> str:
        marked, values = self._marked(template)
        return re.sub(_SLOT, lambda _: values.pop(), marked)

    def words(self, template: str) -> list[str]:
        marked, values = self._marked(template)
        return [re.sub(_SLOT, lambda _: values.pop(), word) for word in _split(marked)]

    def _marked(self, template: str) -> tuple[str, list[str]]:
        """The template with a slot for each substitution, and their values, last first."""
        if _SLOT in template:
            raise InputError("this holds a null character. Remove it.")
        values = []
        size = len(template)
        for match in _SPECIAL.finditer(template):
            values.append(match[0][-1] if match[0][0] == "\\" else self._value(match[1]))
            if (size := size + len(values[-1])) > MAX_CHARACTERS:
                break
        if size > MAX_CHARACTERS:
            raise InputError(f"a value may have {MAX_CHARACTERS} characters, with its substitutions. Shorten it.")
        return _SPECIAL.sub(_SLOT, template), values[::-1]

    def _value(self, inside: str | None) -> str:
        if inside is None:
            raise InputError("a '$(' is not closed, or holds another. Close it, and give the inner one a 'let'.")
        match [word.replace(_SLOT, "\\") for word in _split(re.sub(_BACKSLASH, _SLOT, inside))]:
            case ["dirname"]:
                return str(self.folder)
            case ["var", name]:
                if name not in self.variables:
                    hint = did_you_mean(name, self.variables)
                    raise InputError(f"no 'arg' or 'let' above this line sets {quoted(name)}. {hint}")
                return self.variables[name]
            case ["env", name, *default] if len(default) < 2:
                if name not in self.environment and not default:
                    raise InputError(f"the environment has no {quoted(name)}. Set it, or write $(env NAME DEFAULT).")
                return self.environment.get(name, "".join(default))
        raise InputError(
            f"the substitution {quoted(f'$({inside})')} is not supported. "
            "Use $(var NAME), $(dirname) or $(env NAME [DEFAULT])."
        )


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise InputError("a quote is not closed. Close or remove it.") from None
