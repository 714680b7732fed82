"""Slurm's commands, over rmbus's public messages. Each is a module here, and `start.py` runs it."""
