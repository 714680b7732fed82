"""From a job's flags and script to rmbus's `submit` message."""
