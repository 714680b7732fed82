"""What submitted work can wait for."""

from typing import Annotated, Literal

from msgspec import Meta

from rmbus.messages.fields import Body, Name

MAX_DEPENDENCIES = 10_000

Condition = Literal["success", "end", "failure", "start", "same_task"]


class After(Body, forbid_unknown_fields=True):
    """Wait for a job, or for one task of an array. A `failure` is any end but a success.

    With `same_task`, each task waits for the success of the task that has its index there.
    """

    id: Annotated[Name, Meta(description="An application's id or only its last number, or ID.TASK for one task.")]
    until: Condition = "success"


class Dependencies(Body, forbid_unknown_fields=True):
    """Work that can never have what it waits for is cancelled, unless it is to `keep_waiting`."""

    after: Annotated[list[After], Meta(max_length=MAX_DEPENDENCIES)] = []
    any_one: Annotated[bool, Meta(description="One of `after` is enough.")] = False
    one_at_a_time: Annotated[bool, Meta(description="Wait for the user's earlier work of this name to end.")] = False
    keep_waiting: bool = False

    def __post_init__(self) -> None:
        for name in ("any_one", "keep_waiting"):
            if getattr(self, name) and not self.after:
                raise ValueError(f"`{name}` has no meaning without `after`")
        if self.any_one and any(each.until == "same_task" for each in self.after):
            raise ValueError("`any_one` can't be used with `same_task`")
