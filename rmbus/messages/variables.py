"""The names of the variables that rmbus decides for a task."""

from rmbus.messages.ranks import RANK_VARIABLES

# A task that was submitted from inside another must not see that one's values.
TASK_VARIABLES = {*RANK_VARIABLES} | {
    f"RMBUS_{name}" for name in ("MARK", "APP", "TASK", "TASKS", "ATTEMPT", "RESTARTS", "NODE", "MASTER_TOKEN", "HTTP")
}
SET_BY_RMBUS = TASK_VARIABLES | {"RMBUS_ITEM", "RMBUS_TASK_NUMBER", "PWD", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}
# PyTorch's name for each of rmbus's own. `torchrun` reads its flags from those that start with PET_.
TORCH_NAMES = {
    "RANK": "RMBUS_RANK",
    "WORLD_SIZE": "RMBUS_RANKS",
    "LOCAL_RANK": "RMBUS_LOCAL_RANK",
    "LOCAL_WORLD_SIZE": "RMBUS_LOCAL_RANKS",
    "GROUP_RANK": "RMBUS_NODE_RANK",
    "NODE_RANK": "RMBUS_NODE_RANK",
    "MASTER_ADDR": "RMBUS_MAIN_ADDRESS",
    "MASTER_PORT": "RMBUS_MAIN_PORT",
    "PET_NNODES": "RMBUS_NODE_COUNT",
    "PET_NODE_RANK": "RMBUS_NODE_RANK",
    "PET_MASTER_ADDR": "RMBUS_MAIN_ADDRESS",
    "PET_MASTER_PORT": "RMBUS_MAIN_PORT",
}
