"""Slurm's names for the state of a job, and for why it is in that state."""

from rmbus.messages.apps import AppInfo

SHORT = {
    "PENDING": "PD",
    "RUNNING": "R",
    "SUSPENDED": "S",
    "COMPLETED": "CD",
    "CANCELLED": "CA",
    "FAILED": "F",
    "TIMEOUT": "TO",
    "NODE_FAIL": "NF",
    "PREEMPTED": "PR",
    "BOOT_FAIL": "BF",
    "DEADLINE": "DL",
    "OUT_OF_MEMORY": "OOM",
    "COMPLETING": "CG",
    "CONFIGURING": "CF",
    "RESIZING": "RS",
    "RESV_DEL_HOLD": "RD",
    "REQUEUED": "RQ",
    "REQUEUE_FED": "RF",
    "REQUEUE_HOLD": "RH",
    "REVOKED": "RV",
    "SIGNALING": "SI",
    "SPECIAL_EXIT": "SE",
    "STAGE_OUT": "SO",
    "STOPPED": "ST",
}
LIVE = frozenset({"PENDING", "RUNNING", "COMPLETING"})

_STATE_NAMED = {name: state for state, short in SHORT.items() for name in (state, short)}
_EVICTIONS = ("fair_share", "defragmentation", "priority", "yielded", "planned_start", "window", "vary_off", "drain")
_FAILED_FOR = {
    "time_limit": "TIMEOUT",
    "memory": "OUT_OF_MEMORY",
    "expired": "DEADLINE",
    **dict.fromkeys(("node_lost", "node_restarted", "missing", "agent_stopped"), "NODE_FAIL"),
    **dict.fromkeys(_EVICTIONS, "PREEMPTED"),
}
_WAITS_FOR = {
    "dependency": "Dependency",
    "one_at_a_time": "Dependency",
    "dependency_lost": "DependencyNeverSatisfied",
    "begin_time": "BeginTime",
    "booked": "BeginTime",
    "backoff": "BeginTime",
    "parallel": "JobArrayTaskLimit",
    "priority": "Priority",
    "window": "ReqNodeNotAvail, Reserved for maintenance",
    "reserved": "ReqNodeNotAvail, May be reserved for other job",
    "nodes_unavailable": "ReqNodeNotAvail",
    "reservation_full": "Reservation",
    "class_cap": "QOSGrpResourceLimit",
    "user_cap": "QOSResourceLimit",
    "allotment": "AssociationResourceLimit",
    "too_large": "PartitionConfig",
    "no_matching_node": "BadConstraints",
    "needs_upgrade": "BadConstraints",
    "unknown_class": "PartitionInactive",
    "not_permitted": "AccountNotAllowed",
}
_REASON_OF = {"TIMEOUT": "TimeLimit", "OUT_OF_MEMORY": "OutOfMemory", "NODE_FAIL": "NodeDown", "DEADLINE": "DeadLine"}


def parse_states(text: str) -> set[str]:
    """From a list such as `pd,RUNNING`, or `all`. Raises ValueError with the first word that is no state."""
    words = [word.strip() for word in text.split(",") if word.strip()]
    if unknown := [word for word in words if word.upper() not in (*_STATE_NAMED, "ALL")]:
        raise ValueError(unknown[0][:40])
    named = {word.upper() for word in words}
    return set(SHORT) if "ALL" in named else {_STATE_NAMED[word] for word in named}


def ended_state(status: str, cause: str | None) -> str:
    """Of work, or of one attempt, as the history has them."""
    if status == "succeeded":
        return "COMPLETED"
    if status == "cancelled":
        return "DEADLINE" if cause == "expired" else "CANCELLED"
    if status == "requeued" and cause == "requeued":
        return "REQUEUED"
    return _FAILED_FOR.get(cause or "", "FAILED")


def ended_app_state(app: AppInfo) -> str:
    """A reservation is an allocation of salloc's, whose normal end is to be released."""
    cause = app.reason.code if app.reason else None
    if app.kind == "reservation" and app.started and app.status != "failed":
        return "TIMEOUT" if cause == "expired" else "COMPLETED"
    return ended_state(app.status, cause)


def reason_to_wait(app: AppInfo) -> str:
    if app.held_by:
        return "JobHeldUser" if app.held_by == app.user else "JobHeldAdmin"
    return _WAITS_FOR.get(app.reason.code, "Resources") if app.reason else "None"


def reason_of_end(state: str, cause: str | None, signal: int | None) -> str:
    if state == "FAILED":
        return "JobLaunchFailure" if signal or cause == "unstartable" else "NonZeroExitCode"
    if state == "CANCELLED" and cause == "dependency_failed":
        return "DependencyNeverSatisfied"
    return _REASON_OF.get(state, "None")
