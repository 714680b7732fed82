"""The figures in docs/limits.md are those of the code."""

import re
from pathlib import Path

import pytest

from rmbus.agent import logs, proxy, visitors
from rmbus.bus import replier
from rmbus.bus.topology import QUEUES
from rmbus.cluster import apps, cluster, ledger, outcomes, records
from rmbus.cluster.app_facts import SIGNALS_KEPT
from rmbus.config import errors, parse, patterns, ranges, rules
from rmbus.config.ducc import source
from rmbus.head import backlog, handler, history_requests, intake
from rmbus.history import store
from rmbus.manager import admin, agents, estimates, node_lists, orchestrators, waiting, windows, work_specs
from rmbus.manager.apps import avoidance, bounds, dependencies, later, same_task, selection, steps
from rmbus.manager.apps.signals import DELIVERY_SECONDS
from rmbus.manager.masters import asks
from rmbus.messages import codec, history, indexes, masters, names, orders, ranks, reports, requests, scripts, sessions
from rmbus.messages.apps import MAX_LAUNCH_BYTES, MAX_LIFETIME, MAX_SELECTED
from rmbus.messages.dependencies import MAX_DEPENDENCIES
from rmbus.sim import scenario, trace_file
from rmbus.web import guards, logins, streams

UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "days": 86_400}
COUNT, SIZE = "x-max-length", "x-max-length-bytes"
ROWS = {
    "A body": [codec.MAX_BYTES[names.APPS], codec.MAX_BYTES[names.ORCHESTRATOR]],
    "Names in a node list": [ranges.MAX_NAMES],
    "Names and spans": [node_lists.MAX_PARTS_OF_LIST],
    "Seconds until": [MAX_LIFETIME],
    "Entries on a page": [requests.MAX_PAGE],
    "Waiting in each": [QUEUES[names.APPS][COUNT], QUEUES[names.APPS][SIZE]],
    "Kept in `rmbus.agents`": [QUEUES[names.AGENTS][SIZE], QUEUES[names.REJECTED][COUNT], QUEUES[names.REJECTED][SIZE]],
    "Kept in `rmbus.state`": [
        QUEUES[stream][SIZE] for stream in (names.STATE, names.SYSTEM, names.JOURNAL, names.HISTORY)
    ],
    "Read ahead": [intake._PREFETCH[queue] for queue in (names.APPS, names.ORCHESTRATOR, names.AGENTS)],
    "Backlog of one user": [*backlog.OF_USER, *backlog.OF_ORIGIN],
    "Backlog of a crowded": [*backlog.CROWDED, *backlog.WHILE_CROWDED],
    "Seconds in a backlog": [backlog.LONGEST_WAIT],
    "Replies on their way": [replier._MOST_PENDING],
    "Forecasts under way": [estimates.MAX_UNDERWAY, estimates.PATIENCE],
    "Refusals logged": [handler._REFUSALS_LOGGED_A_SECOND],
    "Nodes; orchestrators": [agents.MAX_NODES, orchestrators.MAX_ORCHESTRATORS],
    "Live work": [cluster.MAX_LIVE_WORK],
    "Processes or tasks": [reports.MAX_PROCESSES, reports.MAX_GANG],
    "Work in one report": [reports.MAX_WORK, work_specs.MAX_NAMES_IN_REPORT],
    "Maintenance windows": [windows.MAX_WINDOWS, windows.MAX_NODES_IN_WINDOWS, windows.FURTHEST_START_DAYS],
    "Reservations for later": [later.MAX_BOOKED, later.MAX_BOOKED_OF_USER],
    "Nodes in all of those": [later.MAX_BOOKED_NODES, later.FURTHEST_START_DAYS],
    "Tasks inside": [orders.MAX_TASKS_ON_NODE],
    "Ranks of one job": [ranks.MAX_RANKS_ON_NODE, steps.MAX_LIVE_STEPS],
    "Tasks on a node": [orders.MAX_TASKS_ON_NODE],
    "Ports of one task": [ranks.MAX_PORTS, reports.MAX_BUSY_PORTS],
    "Live submitted work": [bounds.MAX_LIVE_APPS_OF_USER],
    "Characters in one command": [MAX_LAUNCH_BYTES],
    "A script": [scripts.MAX_SCRIPT_BYTES, scripts.MAX_ITEM_BYTES],
    "Lines for `--each`": [scripts.MAX_ITEMS, scripts.MAX_ITEM_LENGTH],
    "Parts of an index list": [indexes.MAX_RANGES, indexes.MAX_INDEX, indexes.MAX_INTERLEAVED],
    "Tasks of one array": [indexes.MAX_CHOSEN],
    "Time for which a job": [bounds.RERUN_SECONDS, bounds.MAX_KEPT_ENVIRONMENT_BYTES],
    "Dependencies of one job": [MAX_DEPENDENCIES, dependencies.MAX_ON_TASKS, dependencies.MAX_DEPENDENCIES_OF_USER],
    "Dependencies followed": [dependencies.MOST_FOLLOWED, dependencies.FURTHEST_BEGIN_DAYS],
    "Latest ids": [outcomes.OUTCOMES_KEPT],
    "Tasks that `--after-same-task`": [same_task.MAX_READY],
    "Values in one list": [MAX_SELECTED, selection.CANCELLED_AT_ONCE, selection.LOOKED_AT],
    "Live commands": [bounds.MAX_BYTES_OF_USER],
    "Names in the node lists": [bounds.MAX_NAMES_OF_USER],
    "Request ids, remembered": [admin.MAX_REMEMBERED_IDS, cluster.REMEMBER_SECONDS],
    "Requests that wait": [waiting.MAX_WAITING_OF_USER],
    "Request ids outstanding": [masters.MAX_ASKS, asks.MAX_ASKS_OF_USER],
    "Locations": [asks._MAX_LOCATIONS, asks.MAX_LOCATIONS_OF_USER],
    "One's request ids": [asks.MAX_ASKS_TIMES_BARRED],
    "Ended work": [cluster.MAX_ENDED_WORK, cluster.REMEMBER_SECONDS],
    "Ended submitted work": [apps.MAX_ENDED_APPS, apps.MAX_ENDED_RESULTS, apps.MAX_ENDED_BYTES],
    "Latest attempts": [apps.RESULTS_KEPT],
    "Attempts in brief": [apps.MAX_ATTEMPTS_OF_JOB, apps.MAX_ATTEMPTS_OF_OTHERS],
    "Nodes that one job": [avoidance.MAX_AVOIDED],
    "Output of ended tasks": [logs.KEPT_SECONDS, logs.MAX_LOG_BYTES, logs.MAX_LOG_FILES],
    "Characters kept of": [records.MAX_TEXT, records._NODES_LISTED],
    "Choices in one list": [history.MAX_CHOICES, history.MAX_USAGE_ROWS, store.QUERY_SECONDS],
    "Queries waiting": [history_requests.MAX_QUERIES_OF_USER, history_requests.MAX_QUERIES],
    "Records not yet sent": [ledger.MAX_UNSENT, ledger.MAX_SERIES],
    "Open connections": [visitors.MAX_CONNECTIONS],
    "Unanswered requests": [proxy.MAX_BYTES_OF_USER, proxy.MAX_UNREAD_BYTES],
    "One piece of input": [sessions.MAX_PIECE_BYTES, sessions.MAX_SESSIONS_FED],
    "Commands that `exec`": [sessions.MAX_EXECS_IN_TASK],
    "Seconds without its user": [sessions.USER_GONE_SECONDS],
    "Signals to one": [SIGNALS_KEPT, DELIVERY_SECONDS],
    "Connections": [guards.MAX_CONNECTIONS, logins.MAX_LOGINS, streams.MAX_FOLLOWERS],
    "Seconds for the headers": [guards.HEADER_SECONDS, guards.BODY_SECONDS, guards.REPLY_SECONDS],
    "Bytes in `rmbus.toml`": [parse.MAX_CONFIG_BYTES],
    "Pools; classes": [*parse.MAX_TABLES.values(), ranges.MAX_NAMES],
    "Depth": [errors._MAX_DEPTH, parse.MAX_KEY_PARTS],
    "Characters in a pattern": [patterns.MAX_PATTERN_LENGTH, rules.MAX_LINE_LENGTH],
    "Milliseconds for all": [patterns.MAX_MATCH_SECONDS * 1000, patterns.MAX_REPEATS],
    "Submission rules": [rules.MAX_RULES, rules.MAX_WARNINGS],
    "Bytes in each of DUCC's": [source.MAX_FILE_BYTES, source.MAX_FILE_LINES],
    "Lines in a trace": [trace_file.MAX_LINES, trace_file.MAX_LINE_LENGTH],
    "Characters in a file of scenarios": [scenario.MAX_FILE_LENGTH],
}


@pytest.mark.parametrize("start", ROWS)
def test_a_row_agrees_with_the_code(start):
    (cell,) = re.findall(rf"\| {re.escape(start)}[^|\n]*\|([^|\n]*)\|$", Path("docs/limits.md").read_text(), re.M)
    figures = re.findall(r"([0-9][0-9,]*) ?(KiB|MiB|GiB|days|)", cell)
    assert [int(number.replace(",", "")) * UNITS[unit] for number, unit in figures] == ROWS[start]
