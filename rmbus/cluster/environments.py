"""One user's environments. They mostly differ in a variable or two, so a program keeps only how it differs."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from rmbus.cluster.app_specs import Program

_BYTES_A_VARIABLE = 128  # What Python adds to its name and its value.
_WORTH_SHARING = 512  # Bytes.
_MOST_COMPARED = 8
# A program's `variables` are kept in its environment, so that they are shared too. No real name has this character.
_PATTERN_MARK = "="


def marked_as_patterns(variables: dict[str, str]) -> dict[str, str]:
    return {_PATTERN_MARK + name: pattern for name, pattern in variables.items()}


def plain_and_patterns(environment: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    plain = {name: value for name, value in environment.items() if not name.startswith(_PATTERN_MARK)}
    return plain, {name[1:]: value for name, value in environment.items() if name not in plain}


def bytes_of_environment(variables: dict[str, str]) -> int:
    return len("".join((*variables, *variables.values())).encode()) + _BYTES_A_VARIABLE * len(variables)


def is_worth_sharing(program: Program) -> bool:
    return program.shared is None and bytes_of_environment(program.environment) >= _WORTH_SHARING


@dataclass(slots=True)
class Environments:
    """A shared environment goes when the last app that uses it has ended, and can't be rerun."""

    shared: dict[int, dict[str, str]] = field(default_factory=dict)  # By number, oldest first.
    size: int = 0  # In bytes.
    _apps_using: Counter[int] = field(default_factory=Counter)

    @property
    def next_number(self) -> int:
        return next(reversed(self.shared), 0) + 1

    def share(self, number: int, variables: dict[str, str]) -> None:
        self.shared[number] = variables
        self.size += bytes_of_environment(variables)

    def use(self, program: Program) -> None:
        if program.shared is not None:
            self._apps_using[program.shared] += 1

    def release(self, program: Program) -> None:
        if (number := program.shared) is not None:
            self._apps_using[number] -= 1
            if not self._apps_using[number]:
                del self._apps_using[number]
                self.size -= bytes_of_environment(self.shared.pop(number))

    def shortened(self, program: Program) -> Program:
        """The program as its differences from the closest of the latest shared environments, if any is close."""
        whole = program.environment
        best, least = program, bytes_of_environment(whole) // 2
        for number, shared in islice(reversed(self.shared.items()), _MOST_COMPARED):
            own = {name: value for name, value in whole.items() if shared.get(name) != value}
            unset = {name: "" for name in shared if name not in whole}
            if (size := bytes_of_environment(own | unset)) < least:
                best, least = replace(program, environment=own, shared=number, unset=tuple(unset)), size
        return best

    def whole(self, program: Program) -> dict[str, str]:
        """The environment as it was submitted."""
        variables = {} if program.shared is None else dict(self.shared[program.shared])
        for name in program.unset:
            del variables[name]
        return variables | program.environment
