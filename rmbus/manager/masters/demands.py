"""A master's asks as ordinary work, and that work's grants as its containers."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from rmbus.cluster import facts
from rmbus.cluster.app_specs import AppSpec
from rmbus.cluster.apps import App
from rmbus.cluster.facts import Ask, Constraints, WorkSpec
from rmbus.cluster.masters import AskGroup, AsksSet, Assigned, Container, MasterState
from rmbus.cluster.model import Allocation
from rmbus.cluster.resources import Resources
from rmbus.config.labels import parse_label
from rmbus.manager.masters.locality import Level, levels_of, locations_met, most_at, node_lists
from rmbus.manager.recorder import Recorder
from rmbus.messages.apps import APPS_OWNER

_GROWTH = "grow:"
# Effort is counted in nodes and locations looked at, of about a microsecond each.
_EFFORT_IN_A_STEP = 30_000
_EFFORT_OF_A_GROUP = 30


class _Search(NamedTuple):
    causes: tuple[object, ...]  # All that the group's work was worked out from.
    level: Level | None
    can_widen: bool


class _Described(NamedTuple):
    spec: AppSpec
    blacklist: list[str]
    groups: dict[str, _Search]


def worker_spec(app: App, size: Resources, label: str, nodes: list[str], barred: list[str]) -> WorkSpec:
    spec = app.spec.work
    label = label or (app.spec.master.label if app.spec.master else None) or ""
    labels = (parse_label(label),) if label else ()
    constraints = Constraints(labels, (), tuple(nodes), tuple(barred), spec.user, app.spec.program.features)
    return replace(spec, ask=Ask(size, 0, constraints=constraints))


class Demands:
    """Each ask group is one piece of work, with the id `APP/PRIORITY:REQUEST`, and so is each pending growth."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._cluster = recorder.cluster
        self._narrow: dict[App, dict[str, Level]] = {}  # The groups that could look further, and how far they do.
        self._widened: dict[App, dict[str, Level]] = {}
        self._described: dict[App, _Described] = {}
        self.unfinished: dict[App, None] = {}

    def narrow_again(self, app: App, key: str) -> None:
        self._widened.get(app, {}).pop(key, None)

    def widen(self, is_promised: Callable[[facts.WorkKey], bool]) -> None:
        """Call this after a whole cycle, which has given each group all that it could get where it looked."""
        for app, groups in self._narrow.items():
            for key, level in groups.items():
                if not is_promised((APPS_OWNER, f"{app.id}/{key}")):
                    self._widened.setdefault(app, {})[key] = Level(level + 1)
                    self._recorder.touch_app(app)

    def take_grants(self, app: App, master: MasterState) -> None:
        for allocation in [self._cluster.allocations[each] for each in app.idle]:
            key = allocation.work.spec.part
            if key.startswith(_GROWTH):
                self._grow(master, allocation, key.removeprefix(_GROWTH))
            elif key:
                self._assign(app, master, allocation, master.groups.get(key))

    def ask(self, app: App, master: MasterState, now: float) -> None:
        """Make the app's work match what it holds and still wants. It joins `unfinished` if that needs more steps."""
        self._narrow.pop(app, None)
        groups = {key: group for key, group in master.groups.items() if group.outstanding > 0 and not app.verdict}
        wanted = self._describe_groups(app, master, groups, now)
        for allocation_id, size in () if app.verdict else master.growing.items():
            grant = self._cluster.allocations[allocation_id].grant
            spec = replace(app.spec.work, ask=Ask(size - grant.size, 0, constraints=Constraints(nodes=(grant.node,))))
            self._describe(app, _GROWTH + allocation_id, spec, 1, now)
            wanted.add(_GROWTH + allocation_id)
        for work in self._cluster.works_of(app):
            key = work.spec.part
            if key and key not in wanted and not work.allocations:
                self._recorder.finish(work, "finished", now)
            elif key and key not in wanted:
                self._describe(app, key, replace(app.spec.work, ask=work.spec.ask), 0, now)
        used = {master.containers[each].group for each in master.undelivered}
        for key, group in list(master.groups.items()):
            if key not in groups and key not in used and all(wish.count <= 0 for wish in group.wishes.values()):
                self._recorder.record(AsksSet(app.id, key, None))
                self.narrow_again(app, key)
        if not master.groups or app.verdict:
            self._widened.pop(app, None)
            self._described.pop(app, None)

    def _describe_groups(self, app: App, master: MasterState, groups: dict[str, AskGroup], now: float) -> set[str]:
        """Returns the keys whose work must stay. Only groups whose causes have changed are worked out again."""
        ranks = {priority: rank for rank, priority in enumerate(sorted({each.priority for each in groups.values()}))}
        widened, blacklist, works = self._widened.get(app, {}), set(master.blacklist), self._cluster.work
        known = self._described.get(app)
        if known is None or known.spec is not app.spec or known.blacklist is not master.blacklist:
            stale = {key: each._replace(causes=()) for key, each in known.groups.items()} if known else {}
            known = self._described[app] = _Described(app.spec, master.blacklist, stale)
        for key in known.groups.keys() - groups.keys():
            del known.groups[key]
        wanted, effort = set(groups), 0
        # Those that were worked out longest ago go first, so that each has its turn however often the nodes change.
        for key in [*(key for key in groups if key not in known.groups), *known.groups]:
            group, work = groups[key], works.get((APPS_OWNER, f"{app.id}/{key}"))
            nodes_version = self._recorder.feed.node_changes if blacklist or len(group.wishes) > 1 else 0
            causes = group, widened.get(key), ranks[group.priority], work.held if work else 0, nodes_version
            if key not in known.groups or known.groups[key].causes != causes:
                if effort >= _EFFORT_IN_A_STEP:
                    self.unfinished[app] = None
                    continue
                effort += _EFFORT_OF_A_GROUP + len(group.wishes) + (nodes_version and len(self._cluster.nodes))
                known.groups.pop(key, None)
                level = self._describe_group(app, group, ranks[group.priority], blacklist, now)
                known.groups[key] = _Search(causes, level, level is not None and level < levels_of(group)[-1])
            _, level, can_widen = known.groups[key]
            if level is None:
                wanted.remove(key)
            elif can_widen:
                self._narrow.setdefault(app, {})[key] = level
        return wanted

    def _describe_group(self, app: App, group: AskGroup, rank: int, blacklist: set[str], now: float) -> Level | None:
        if (level := self._level(app, group)) is not None:
            nodes, barred = node_lists(self._cluster, group, blacklist, level)
            spec = worker_spec(app, group.size, group.label, nodes, barred)
            # Spreading keeps the grants for several hosts from landing on one.
            spec = replace(spec, rank=rank, service=f"{app.id}/{group.key}" if level == Level.HOST else None)
            self._describe(app, group.key, spec, most_at(group, nodes, level), now)
        return level

    def _describe(self, app: App, key: str, spec: WorkSpec, more: int, now: float) -> None:
        work_key = APPS_OWNER, f"{app.id}/{key}"
        known = self._cluster.work.get(work_key)
        ask = replace(spec.ask, processes=more + (known.held if known else 0))
        spec = replace(spec, ask=ask, family=app.id, app=app.id, part=key)
        if known is None or known.spec != spec:
            self._recorder.record(facts.WorkDescribed(work_key, spec, now))

    def _level(self, app: App, group: AskGroup) -> Level | None:
        levels, least = levels_of(group), self._widened.get(app, {}).get(group.key, Level.HOST)
        return next((level for level in levels if level >= least), levels[-1] if levels else None)

    def _assign(self, app: App, master: MasterState, allocation: Allocation, group: AskGroup | None) -> None:
        level = self._level(app, group) if group and not app.verdict else None
        if group and level is not None and (met := locations_met(group, allocation.node, master.blacklist, level)):
            container = Container(master.last_number + 1, master.attempt, group.priority, group.request_id, met)
            self._recorder.record(Assigned(app.id, allocation.grant.id, container))
        else:
            self._recorder.release([allocation], "ended")

    def _grow(self, master: MasterState, extra: Allocation, allocation_id: str) -> None:
        """The extra room changes hands in one record, so nobody else can take it between."""
        self._recorder.release([extra], "ended")
        if allocation_id in master.growing:
            self._recorder.record(facts.Resized(allocation_id, master.growing[allocation_id], self._recorder.now))
