"""How much of a head's memory submitted work takes, so that it can be limited."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.msgpack import encode

from rmbus.cluster.app_specs import AppSpec, Program
from rmbus.cluster.environments import Environments
from rmbus.cluster.facts import Constraints
from rmbus.config.ranges import count

_BYTES_A_STRING = 64  # What Python adds to each.


def bytes_of_program(program: Program | None) -> int:
    if program is None:
        return 0
    strings = len(program.command) + 2 * len(program.environment) + len(program.unset) + len(program.items)
    strings += 2 * len(program.stop_notices or ())
    return len(encode(program)) + _BYTES_A_STRING * strings


def bytes_of(spec: AppSpec) -> int:
    places = spec.work.ask.constraints or Constraints()
    strings = len(places.racks) + len(places.nodes) + len(places.blacklist)
    strings += 2 * (spec.indexes or "").count(",") + 2 * len(spec.notes or ())
    return bytes_of_program(spec.program) + len(encode((places, spec.indexes, spec.notes))) + _BYTES_A_STRING * strings


@dataclass(slots=True)
class Footprint:
    """Of one user's live work. The scheduler writes node lists out, once for all work with the same constraints."""

    size: int = 0  # In bytes, without the shared environments.
    environments: Environments = field(default_factory=Environments)
    names: int = 0
    _users_of: Counter[Constraints] = field(default_factory=Counter)

    def new_names(self, spec: AppSpec) -> int:
        places = spec.work.ask.constraints
        return 0 if places is None or places in self._users_of else count(places.nodes) + count(places.blacklist)

    def add(self, spec: AppSpec) -> None:
        self.size += bytes_of(spec)
        self.environments.use(spec.program)
        self.names += self.new_names(spec)
        if places := spec.work.ask.constraints:
            self._users_of[places] += 1

    def remove(self, spec: AppSpec) -> None:
        if places := spec.work.ask.constraints:
            self._users_of[places] -= 1
            if not self._users_of[places]:
                del self._users_of[places]
        self.size -= bytes_of(spec)
        self.environments.release(spec.program)
        self.names -= self.new_names(spec)
