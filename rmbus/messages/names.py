"""The exchanges, queues and streams of one cluster."""

INPUT_EXCHANGE = "rmbus"
EVENTS_EXCHANGE = "rmbus.events"
ORDERS_EXCHANGE = "rmbus.orders"

ADMIN = "rmbus.admin"
APPS = "rmbus.apps"
ORCHESTRATOR = "rmbus.orchestrator"
AGENTS = "rmbus.agents"
INPUT_QUEUES = (ADMIN, APPS, ORCHESTRATOR, AGENTS)

# Routing keys of the input exchange. They lead to the queues of the master's relay.
FROM_USERS = "rmbus.relay.users"
FROM_NODES = "rmbus.relay.nodes"

REJECTED = "rmbus.rejected"
STATE = "rmbus.state"
SYSTEM = "rmbus.system"
HISTORY = "rmbus.history"
JOURNAL = "rmbus.journal"
