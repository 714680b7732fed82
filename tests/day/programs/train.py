"""All-reduces the ranks' numbers. Given a file, it goes on until SIGUSR1, saves there, and later resumes."""

import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

warnings = []
signal.signal(signal.SIGUSR1, lambda *_: warnings.append(True))
dist.init_process_group("gloo")


def summed(number):
    total = torch.tensor([number])
    dist.all_reduce(total)
    return int(total)


print(f"rank {dist.get_rank()} of {dist.get_world_size()}: sum {summed(dist.get_rank() + 1)}", flush=True)
checkpoint = Path(sys.argv[1]) if sys.argv[1:] else None
if checkpoint and checkpoint.exists():
    print(f"resumed from round {checkpoint.read_text()}", flush=True)
elif checkpoint:
    rounds = 1
    while not summed(len(warnings)):  # The ranks agree on the round at which they stop.
        rounds += 1
        time.sleep(0.05)
    if dist.get_rank() == 0:
        checkpoint.write_text(str(rounds))
    dist.barrier()
dist.destroy_process_group()
