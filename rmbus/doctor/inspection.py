"""Asks the broker and the master, and hands their answers to the checks."""

import asyncio
import time
from collections.abc import Collection, Iterable
from typing import get_args

from rmbus.access.control import Control, ControlError
from rmbus.access.exposure import risks_of_connecting
from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.link import Link
from rmbus.client.client import Client
from rmbus.doctor import broker, machines, permissions, topology
from rmbus.doctor.findings import Check, Finding
from rmbus.failover import Unavailable
from rmbus.messages.accounts import HEAD_ACCOUNT, node_of

_CHECKS: tuple[Check, ...] = get_args(Check)
_BY_CONTROL: tuple[Check, ...] = ("settings", "permissions", "topology")


class Inspection:
    """`heads` are the accounts of heads that may not be running."""

    def __init__(self, client: Client, control: Control | None, heads: Collection[str]) -> None:
        self._client = client
        self._control = control
        self._heads = {HEAD_ACCOUNT, *heads}
        self._node_count = 0
        self._findings: list[Finding] = []

    async def findings(self) -> list[Finding]:
        """At least one for each check, in their order."""
        await self._ask_over_amqp()
        if self._control:
            await self._ask_rabbitmqctl(self._control)
        else:
            mend = "Run this as root on the broker's machine, with --rabbitmqctl rabbitmqctl."
            self._findings += [
                Finding(check, "skipped", "the whole check needs rabbitmqctl", mend) for check in _BY_CONTROL
            ]
        made = {each.check for each in self._findings}
        mend = "Mend the problems that were found, and run this again."
        self._findings += [
            Finding(check, "skipped", "it could not be made", mend) for check in _CHECKS if check not in made
        ]
        return sorted(self._findings, key=lambda each: _CHECKS.index(each.check))

    async def _ask_over_amqp(self) -> None:
        brokers = self._client.brokers
        risks = [Finding("connection", "warning", *risk) for risk in risks_of_connecting(brokers.addresses)]
        if node_of(brokers.user):
            self._findings.append(machines.check_own_cgroups())
        try:
            link = await brokers.connect("doctor", self._client.timeout)
        except (Unavailable, BrokerRefusal) as error:
            mend = "Check that RabbitMQ runs, and the host, password and cafile in RMBUS_BROKER or --broker."
            self._findings += [Finding("connection", "problem", str(error), mend), *risks]
            return
        try:
            self._note(risks, Finding("connection", "ok", f"connected to {link.address}"))
            self._findings.append(broker.check_version(link.broker_version))
            if node_of(brokers.user):
                message, mend = "a node's account can't ask the master", "Run this with a user's account too."
                self._findings += [
                    Finding("heads", "skipped", message, mend),
                    Finding("clocks", "skipped", message, mend),
                ]
            elif not await self._ask_master():
                return
            if self._control is None:
                await self._try_own_account(link)
        finally:
            link.abandon()

    async def _ask_master(self) -> bool:
        try:
            nodes = await self._client.nodes()
            asked, roster, answered = time.time(), await self._client.heads(), time.time()
        except (Unavailable, BrokerRefusal) as error:
            mend = "Start `rmbus head`. If one runs, its /readyz says what it waits for."
            self._findings.append(Finding("heads", "problem", str(error), mend))
            return False
        self._node_count = len(nodes)
        self._heads.update(head.user for head in roster.heads)
        self._note(machines.check_heads(roster), Finding("heads", "ok", roster.message))
        self._findings.append(machines.check_nodes_limits(nodes))
        if roster.time:
            self._findings.append(machines.check_clock(roster.time.timestamp(), asked, answered))
        return True

    async def _try_own_account(self, link: Link) -> None:
        try:
            async with link.answering(self._client.timeout):
                self._findings.append(await permissions.check_own_account(link, self._heads))
        except Unavailable as error:
            mend = "Start a head, and look for an alarm with `rabbitmq-diagnostics alarms`."
            self._findings.append(Finding("permissions", "problem", f"they can't be tried: {error}", mend))

    async def _ask_rabbitmqctl(self, control: Control) -> None:
        vhost = self._client.brokers.addresses[0].vhost
        try:
            status, cluster, definitions = [
                await asyncio.to_thread(ask) for ask in (control.status, control.cluster_status, control.definitions)
            ]
            settings = broker.check_settings(status, cluster, self._node_count)
            self._note(settings, Finding("settings", "ok", "no alarms, and the limits and listeners suit rmbus"))
            accounts = permissions.check_accounts(definitions, vhost, self._heads)
            self._note(accounts, Finding("permissions", "ok", "only heads write the journal, events and orders"))
            faults = list(topology.check_topology(definitions, vhost))
            if (size := len(cluster["disk_nodes"])) > 1 and not broker.nodes_down(cluster):
                faults += topology.check_replicas(await asyncio.to_thread(control.members, vhost), size)
            self._note(faults, Finding("topology", "ok", "the exchanges, queues and bindings are as a head makes them"))
        except KeyError as error:
            message, mend = f"this RabbitMQ's rabbitmqctl does not report {error}", "A newer rmbus may know it."
            self._findings.append(Finding("settings", "skipped", message, mend))
        except ControlError as error:
            mend = "Make `COMMAND status` work in a shell, and give that COMMAND to --rabbitmqctl."
            self._findings.append(Finding("settings", "problem", str(error), mend))

    def _note(self, faults: Iterable[Finding], otherwise: Finding) -> None:
        self._findings += list(faults) or [otherwise]
