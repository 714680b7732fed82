"""Checks one entry of an orchestrator's report against the configuration."""

from rmbus.cluster.facts import Ask, Constraints, Progress, WorkSpec
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.config.errors import suggestion
from rmbus.config.model import Config
from rmbus.config.ranges import count_in_field
from rmbus.messages.events import Reason
from rmbus.messages.reports import WorkReport

MAX_NAMES_IN_REPORT = 500_000


class WorkRefused(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.reason = Reason(code, message)


class SpecReader:
    """Lives for one report."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._checked: set[tuple[str, ...]] = {()}
        self._names = 0

    def read(self, entry: WorkReport, known: WorkSpec | None) -> WorkSpec:
        """What was accepted before is not checked again, so that work whose class has gone can still report."""
        constraints = progress = None
        if entry.labels or entry.racks or entry.nodes or entry.blacklist:
            labels = tuple(sorted(entry.labels.items()))
            constraints = Constraints(labels, tuple(entry.racks), tuple(entry.nodes), tuple(entry.blacklist))
            if not known or known.ask.constraints != constraints:
                self._check_node_list("nodes", constraints.nodes)
                self._check_node_list("blacklist", constraints.blacklist)
        if entry.items_left is not None:
            progress = Progress(entry.items_left, entry.threads, entry.mean_item_seconds, entry.mean_init_seconds)
        size = Resources.of(entry.resources)
        if size == NOTHING:
            raise WorkRefused("invalid", "`resources` rounds to nothing; give at least `memory_mb`")
        ask = Ask(size, entry.processes, entry.gang, constraints)
        class_name, limit = self._class_of(entry, known), entry.time_limit or None
        return WorkSpec(entry.user, class_name, ask, entry.kind, entry.service, progress, time_limit=limit)

    def _class_of(self, entry: WorkReport, known: WorkSpec | None) -> str:
        classes, name = self._config.classes, entry.class_name
        if known and known.user == entry.user:
            stays_in_default = not name and (known.class_name in classes or not self._config.default_class(entry.kind))
            if name == known.class_name or stays_in_default:
                return known.class_name
        rules = classes.get(name) if name else self._config.default_class(entry.kind)
        if rules is None:
            cause = f"there is no class {name!r}; {suggestion(name, classes)}" if name else "no class is the default"
            raise WorkRefused("unknown_class", cause)
        if not rules.permits(entry.user):
            raise WorkRefused("not_permitted", f"class {rules.name} does not permit user {entry.user}")
        return rules.name

    def _check_node_list(self, field: str, ranges: tuple[str, ...]) -> None:
        if ranges in self._checked:
            return
        if self._names > MAX_NAMES_IN_REPORT:
            raise WorkRefused("invalid", f"`{field}`: one report may bring at most {MAX_NAMES_IN_REPORT} new names")
        try:
            self._names += count_in_field(field, ranges)
        except ValueError as error:
            raise WorkRefused("invalid", str(error)) from None
        self._checked.add(ranges)


def refused_spec(reason: Reason, entry: WorkReport | None = None) -> WorkSpec:
    """Refused work is kept, so that an orchestrator that only follows the state stream learns why."""
    if entry is None:
        return WorkSpec("", "", Ask(NOTHING, 0), refusal=reason)
    ask = Ask(Resources.of(entry.resources), entry.processes)
    return WorkSpec(entry.user, entry.class_name or "", ask, entry.kind, refusal=reason)
