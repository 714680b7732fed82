"""What a rank is told about itself and its peers, and a script about its room."""

from collections.abc import Sequence
from functools import cached_property

from rmbus.cluster.app_facts import Share
from rmbus.cluster.app_specs import StepSpec
from rmbus.cluster.apps import App, Task
from rmbus.cluster.cluster import Cluster
from rmbus.manager.apps.ports import address_of
from rmbus.manager.apps.shapes import ranks_on_nodes
from rmbus.messages.orders import RoomOrder
from rmbus.messages.variables import TORCH_NAMES

_LONGEST_LIST = 100_000  # Linux takes 128 KB in one variable.


def torch_names(variables: dict[str, str]) -> dict[str, str]:
    """For a rank. A script that starts its ranks in steps gets none."""
    if "RMBUS_RANK" not in variables:
        return {}
    return {name: variables[own] for name, own in TORCH_NAMES.items() if own in variables}


def without_torch_names(environment: dict[str, str]) -> dict[str, str]:
    """A rank that submits work must not pass its own on, or the new work would try to join its group."""
    if "RMBUS_MAIN_PORT" not in environment or environment.get("PET_MASTER_PORT") != environment["RMBUS_MAIN_PORT"]:
        return environment
    return {name: value for name, value in environment.items() if name not in TORCH_NAMES}


def variables_of_room(cluster: Cluster, task: Task) -> dict[str, str]:
    """Those of its ports, of the room that a script has on one node, and of its step."""
    app, start, variables = task.app, task.start, {}
    if ports := start.ports[: app.spec.ports]:
        variables = {"RMBUS_PORT": str(ports[0]), "RMBUS_PORTS": ",".join(map(str, ports))}
        variables["RMBUS_ADDRESS"] = address_of(cluster.nodes[start.node])
    if (ranks := app.spec.work.ask.ranks) and app.kind == "array":
        variables |= _variables_of_shares(cluster, [Share(start.node, ranks, start.size, None, ())])
    if step := app.spec.step:
        variables |= {"RMBUS_STEP": str(step.number), "RMBUS_STEP_APP": app.id}
    return variables


def _variables_of_shares(cluster: Cluster, shares: Sequence[Share], step: StepSpec | None = None) -> dict[str, str]:
    # A node may have been removed since, and the gang is then about to be stopped.
    addresses = [address_of(cluster.nodes[each.node]) if each.node in cluster.nodes else each.node for each in shares]
    peers = sorted((rank, node) for node, ranks in enumerate(ranks_on_nodes(shares, step)) for rank in ranks)
    lists = {
        "RMBUS_NODES": [each.node for each in shares],
        "RMBUS_RANKS_ON_NODES": [str(each.ranks) for each in shares],
        "RMBUS_PEERS": [shares[node].node for _, node in peers],
        "RMBUS_PEER_ADDRESSES": [addresses[node] for _, node in peers],
    }
    return {name: ",".join(values)[:_LONGEST_LIST] for name, values in lists.items()} | {
        "RMBUS_RANKS": str(sum(each.ranks for each in shares)),
        "RMBUS_NODE_COUNT": str(len(shares)),
        "RMBUS_MAIN_ADDRESS": addresses[0],
    }


class GangVariables:
    """Lives for one batch of orders, as what a gang's ranks have in common takes long to work out."""

    def __init__(self, cluster: Cluster, app: App) -> None:
        self._cluster, self._app = cluster, app
        ranks = ranks_on_nodes(app.shares, app.spec.step)
        self._on_node = {each.node: (number, ranks[number], each) for number, each in enumerate(app.shares)}
        self.has_torch_names = bool(app.spec.work.ask.nodes or cluster.apps.job_of(app).spec.work.ask.nodes)

    @cached_property
    def shared(self) -> dict[str, str]:
        app = self._app
        if not app.shares:  # An older master started it, in one step, so its latest attempts are those of its ranks.
            nodes = {row.task: row.node for row in app.attempts.rows(app.attempts.total - app.size, app.size)}
            return {"RMBUS_PEERS": ",".join(nodes.get(index, "") for index in range(app.size))[:_LONGEST_LIST]}
        port = {"RMBUS_MAIN_PORT": str(app.main_port)} if app.main_port else {}
        return _variables_of_shares(self._cluster, app.shares, app.spec.step) | port

    def own(self, task: Task) -> dict[str, str]:
        if self._app.keeps_places:
            return {}
        variables = {"RMBUS_RANK": str(task.start.index)}
        if found := self._on_node.get(task.start.node):
            number, ranks, share = found
            variables["RMBUS_NODE_RANK"] = str(number)
            variables["RMBUS_LOCAL_RANK"] = str(ranks.index(task.start.index))
            variables["RMBUS_LOCAL_RANKS"] = str(share.ranks)
        return variables

    def room_of(self, task: Task) -> RoomOrder | None:
        if (step := self._app.spec.step) is None:
            return None
        size = self._on_node[task.start.node][2].size
        return RoomOrder(step.host, size.memory_mb, size.millicpu / 1000)

    def gpus_of(self, task: Task) -> list[int]:
        """PyTorch picks a GPU by its local rank, so each sees its peers' on the node, unless its step says which."""
        step = self._app.spec.step
        holder = task.start if step and step.shared is not None else self._on_node[task.start.node][2]
        return (holder.devices or {}).get("gpu", [])
