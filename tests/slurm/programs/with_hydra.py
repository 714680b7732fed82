"""One run of a sweep, which leaves a file with its result and its place in the array."""

import os
from pathlib import Path

import hydra


@hydra.main(version_base=None, config_path=None)
def main(config):
    Path(f"result.{config.x}").write_text(f"{config.x**2} {os.environ['SLURM_ARRAY_TASK_ID']}")


if __name__ == "__main__":
    main()
