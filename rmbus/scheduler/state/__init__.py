"""Accounts, demands, queues and the index of free room. Only this package writes them."""

from rmbus.scheduler.state.model import Account, ClassAccount, Demand, Plan, Promise, Queue, UserAccount
from rmbus.scheduler.state.nodes import Booking, NodeRoom, Scope
from rmbus.scheduler.state.queues import WaitingList
from rmbus.scheduler.state.ranking import Key, Ranking
from rmbus.scheduler.state.state import Holding, State, is_preemptable, size_of

__all__ = ["Account", "ClassAccount", "Demand", "Holding", "Key", "NodeRoom", "Promise", "Queue", "Ranking", "Scope"]
__all__ += ["Booking", "Plan", "State", "UserAccount", "WaitingList", "is_preemptable", "size_of"]
