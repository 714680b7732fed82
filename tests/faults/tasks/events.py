"""What users do, and what goes wrong. Each event has a random source of its own, so that any can be left out."""

import math

import msgspec

from rmbus.messages.apps import Cancel, Scale, Submit
from rmbus.messages.reports import AgentIdentity
from rmbus.messages.requests import RemoveNodes, VaryOff, VaryOn
from tests.faults import faults

_USERS = ("ann", "bob", "cy")


def _seconds(random):
    """Some are shorter than the silence that loses a node, and some outlast its `lost_grace`."""
    return random.choice((0.25, 1, 3, 6, 12, 30))


def _send(world, user, fields):
    """A refusal is in order if the nodes that it needs have not reported, or its reservation has just ended."""

    def note(reply):
        if reply.ok:
            world.submitted.append(reply.id)

    world.network.request(msgspec.convert(fields, Submit), user, note)


def _submit(world, random, behaviours, seconds, **fields):
    fields |= {
        "command": [random.choice(behaviours), str(random.choice(seconds))],
        "resources": {"memory_mb": 1024},
        "grace": random.choice((0, 2)),
    }
    reservations = [app for app in world.checker.unfinished if app.spec.work.kind == "reservation"]
    if reservations and random.random() < 0.6:
        _send(world, reservations[0].spec.work.user, fields | {"reservation": reservations[0].id})
    elif random.random() < 0.2:
        _send(world, random.choice(_USERS), fields | {"class": "urgent"})
    else:
        _send(world, random.choice(_USERS), fields | {"preemptable": random.random() < 0.6})


def _submit_job(world, random, **fields):
    fields |= {
        "retries": random.choice((0, 0, 1, 3)),
        "requeue": random.random() < 0.85,
        "time_limit": random.choice((None, None, None, 6)),
    }
    _submit(world, random, ["good"] * 6 + ["flaky"] * 3 + ["bad", "missing"], (0.3, 2, 5, 15), **fields)


def submit_array(world, random):
    _submit_job(world, random, tasks=random.choice((1, 3, 8, 20)), parallel=random.choice((None, None, 4)))


def submit_gang(world, random):
    _submit_job(world, random, tasks=random.randint(2, min(4 * len(world.names), 9)), gang=True)


def submit_service(world, random):
    behaviours = ["good"] * 5 + ["bad", "missing"]
    _submit(world, random, behaviours, (1, 8, 10**6, 10**6), kind="service", tasks=random.randint(1, 4))


def reserve(world, random):
    places = {"tasks": random.randint(1, 2), "resources": {"memory_mb": 2048, "cpu": 2}}
    _send(world, random.choice(_USERS), {"kind": "reservation", "time_limit": random.choice((10, 60)), **places})


def cancel(world, random):
    if apps := world.checker.unfinished:
        world.network.request(Cancel(random.choice(apps).id))


def scale(world, random):
    if services := [app for app in world.checker.unfinished if app.spec.work.kind == "service"]:
        world.network.request(Scale(random.choice(services).id, random.randint(0, 5)))


def drain(world, random):
    world.network.request(VaryOff([random.choice(world.names)], deadline=random.choice((None, "0s", "3s"))))


def vary_on(world, random):
    world.network.request(VaryOn([random.choice(world.names)]))


def remove_lost_nodes(world, random):
    world.network.request(RemoveNodes(world.names))


def _victim(world, random):
    """A machine, and for how long it will be out of reach."""
    machine, seconds = random.choice(world.machines), _seconds(random)
    machine.note_outage(seconds)
    return machine, seconds


def kill_agent(world, random):
    machine, seconds = _victim(world, random)
    machine.end_agent(seconds)


def stop_agent(world, random):
    machine, seconds = _victim(world, random)
    if machine.agent and not machine.agent.is_frozen:
        machine.agent.say_goodbye()
    machine.end_agent(seconds)


def freeze_agent(world, random):
    machine, seconds = _victim(world, random)
    if machine.agent:
        machine.agent.frozen_until = world.now + seconds


def kill_supervisor(world, random):
    """Its tasks run on until the agent starts the next one."""
    machine = random.choice(world.machines)
    machine.note_outage()
    machine.supervisor = None


def freeze_supervisor(world, random):
    machine, seconds = _victim(world, random)
    if machine.supervisor:
        machine.supervisor.frozen_until = world.now + seconds


def reboot(world, random):
    machine, seconds = random.choice(world.machines), _seconds(random)
    _switch_off(world, machine, seconds)
    machine.identity = AgentIdentity(machine.identity.home, f"boot{random.random()}")


def _switch_off(world, machine, seconds):
    machine.note_outage(seconds)
    machine.end_agent(seconds)
    machine.supervisor = None
    for process in machine.processes:
        process.stop(world.now, 137)


def cut_off(world, random):
    machine, seconds = _victim(world, random)
    machine.cut_off_until = world.now + seconds


def start_second_agent(world, random):
    """Another machine, or another state folder, reports under a name that is in use."""
    machine = random.choice(world.machines)
    if not (machine.is_first_release or machine.has_changed_folder) and len(world.machines) < len(world.names) + 2:
        world.add_machine(machine.name, random)


def change_state_folder(world, random):
    """The old supervisor and its tasks run on, and no agent will ever ask for them.

    They end with the new supervisor's first order. If another machine took the name, that would never come.
    """
    machine, seconds = _victim(world, random)
    if not machine.is_first_release and sum(each.name == machine.name for each in world.machines) == 1:
        machine.has_changed_folder = True
        machine.end_agent(seconds)
        machine.supervisor = None
        machine.identity = AgentIdentity(f"{machine.identity.home}2", f"folder{random.random()}")


def upgrade_agent(world, random):
    machine, seconds = _victim(world, random)
    machine.end_agent(seconds)
    machine.is_first_release = False


def retire_node(world, random):
    """It never comes back. The others still have room for the largest gang."""
    if len(world.names) > 3:
        _switch_off(world, world.machines[0], math.inf)


def break_node(world, random):
    random.choice(world.machines).defect = random.choice(("failing", "failing", "unstartable", None))


def lose_messages(world, random):
    world.network.loss = random.choice((0, 0.05, 0.4))


def repeat_messages(world, random):
    world.network.repetition = random.choice((0, 0.1, 0.5))


def delay_messages(world, random):
    world.network.delay = random.choice((0, 0.1, 0.5))


def harm_master(world, random):
    fault = random.choice((faults.crash, faults.terminate, faults.freeze, faults.stall_writes, faults.disconnect))
    fault(world, random.choice(world.masters or world.heads))


SUBMISSIONS = (submit_array, submit_array, submit_gang, submit_service)
OF_USERS = (reserve, cancel, scale, drain, vary_on, remove_lost_nodes)
OF_NODES = (kill_agent, stop_agent, freeze_agent, kill_supervisor, freeze_supervisor, reboot, cut_off)
OF_OPERATORS = (start_second_agent, change_state_folder, upgrade_agent, retire_node)
OTHERS = (break_node, lose_messages, repeat_messages, delay_messages, harm_master)
FAULTS = OF_USERS + OF_NODES + OF_OPERATORS + OTHERS
