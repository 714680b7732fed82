"""Commands: who may give them, and making each take effect once."""

from itertools import islice, takewhile
from typing import Protocol

import msgspec

from rmbus.cluster import facts
from rmbus.cluster.cluster import REMEMBER_SECONDS
from rmbus.config.errors import suggestion
from rmbus.manager import vary
from rmbus.manager.reconfigure import reconfigure
from rmbus.manager.recorder import Recorder
from rmbus.manager.windows import Windows
from rmbus.messages import requests
from rmbus.messages.codec import decode_reply
from rmbus.messages.replies import DropReply, Refused, Reply, SwitchReply

MAX_REMEMBERED_IDS = 50_000
_IDS_FORGOTTEN_IN_A_CALL = 20_000


class Host(Protocol):
    """What only the process around the manager can do. Both may raise Refused."""

    def read_config_file(self) -> str: ...

    def begin_switch(self, to: str | None) -> str: ...


def earlier_reply(recorder: Recorder, sender: str, request_id: str, now: float) -> Reply | None:
    """The reply that this id got before. Refuses a new id that there is no room to remember."""
    answers = recorder.cluster.answers.get(sender)
    if not answers:
        return None
    if (answer := answers.get(request_id)) and answer.time >= now - REMEMBER_SECONDS:
        return decode_reply(answer.reply)
    if len(answers) >= MAX_REMEMBERED_IDS and next(iter(answers.values())).time >= now - REMEMBER_SECONDS:
        raise Refused("unavailable", f"{sender} has used {MAX_REMEMBERED_IDS} request ids in 10 minutes; try later")
    return None


def remember(recorder: Recorder, sender: str, request_id: str, reply: Reply, now: float) -> None:
    recorder.record(facts.Answered(sender, request_id, now, msgspec.json.encode(reply)))


def forget_expired_ids(recorder: Recorder, now: float) -> None:
    left = _IDS_FORGOTTEN_IN_A_CALL
    for user, answers in list(recorder.cluster.answers.items()):
        expired = takewhile(lambda answer: answer.time < now - REMEMBER_SECONDS, answers.values())
        if count := len(list(islice(expired, left))):
            recorder.record(facts.AnswersExpired(user, count))
            left -= count


def obey(recorder: Recorder, windows: Windows, host: Host, command: requests.Command, sender: str, now: float) -> Reply:
    match command:
        case requests.VaryOff():
            return vary.vary_off(recorder, command, sender, now)
        case requests.VaryOn():
            return vary.vary_on(recorder, command, now)
        case requests.RemoveNodes():
            return vary.remove_nodes(recorder, command, now)
        case requests.AddWindow():
            return windows.add(command, sender, now)
        case requests.CancelWindow():
            return windows.cancel(command.id, now)
        case requests.Reconfigure():
            text = host.read_config_file() if command.config is None else command.config
            return reconfigure(recorder, text, dry_run=command.dry_run)
        case requests.DropOrchestrator():
            return _drop_orchestrator(recorder, command.name, now)
        case requests.ResetUsage():
            return _reset_usage(recorder, command, now)
        case requests.SwitchHead():
            master = host.begin_switch(command.to)
            return SwitchReply(ok=True, message=f"handed over to {master}", master=master)
    raise TypeError(f"no handler for {command}")


def _drop_orchestrator(recorder: Recorder, name: str, now: float) -> DropReply:
    cluster = recorder.cluster
    if name not in cluster.orchestrators:
        raise Refused("not_found", f"there is no orchestrator {name!r}; {suggestion(name, cluster.orchestrators)}")
    freed = dict(cluster.work_by_owner.get(name, {}))
    for work in freed.values():
        recorder.finish(work, "dropped", now)
    recorder.record(facts.OrchestratorDropped(name))
    del recorder.readings.contacts[name]
    return DropReply(ok=True, message=f"dropped {name} (work freed: {len(freed)})", freed=list(freed))


def _reset_usage(recorder: Recorder, command: requests.ResetUsage, now: float) -> Reply:
    user, only, usages, classes = (
        command.user,
        command.class_name,
        recorder.cluster.usages,
        recorder.cluster.config.classes,
    )
    if only and only not in classes:
        raise Refused("not_found", f"there is no class {only!r}; {suggestion(only, classes)}")
    used = [name for name in ([only] if only else classes) if usages.of(user, name, now)]
    if not used:
        raise Refused("not_found", f"user {user!r} has no usage in {f'class {only}' if only else 'any class'}")
    for name in used:
        recorder.record(facts.UsageNoted(user, name, now))
    return Reply(ok=True, message=f"reset the usage of {user} in {', '.join(used)}")
