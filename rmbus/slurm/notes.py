"""What Slurm records with a job and rmbus has no field for. It is kept in the work's notes, which anybody may read.

The work folder and the output files are the work's own `folder`, `output` and `error`.
"""

ACCOUNT = "account"
QOS = "qos"
COMMENT = "comment"
WCKEY = "wckey"
FEATURES = "features"  # The text of --constraint.
SUBMITTED_BY = "submitted_by"  # sbatch, srun or salloc.
MEMORY = "memory"  # As it was asked for, if it was: "2048" MB for each node, "500/cpu" or "8000/gpu".
CPUS_PER_TASK = "cpus_per_task"  # Only if it was asked for.
NTASKS = "ntasks"  # Only if it was asked for, or follows from --ntasks-per-node.
NTASKS_PER_NODE = "ntasks_per_node"  # Only if it was asked for.
EXCLUSIVE = "exclusive"  # Only if it takes whole nodes, which the history does not say of work.
GRES = "gres"  # As squeue's %b shows it, such as "gres:gpu:2".

# The job of an srun or an salloc enters no folder, and a note would show its name to anybody. So its command, which is
# private, is `srun --chdir=FOLDER ...`.
FOLDER_FLAG = "--chdir="

CLUSTER_NAME = "rmbus"
