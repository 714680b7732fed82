"""The variables that a YARN application takes from its node, as from a node manager's `env-whitelist`."""

from collections.abc import Mapping

WANTED = "YARN_NODE_VARIABLES"  # A task gets them if its environment has this name.
NAMES = (
    "JAVA_HOME",
    "HADOOP_HOME",
    "HADOOP_COMMON_HOME",
    "HADOOP_HDFS_HOME",
    "HADOOP_MAPRED_HOME",
    "HADOOP_YARN_HOME",
    "HADOOP_CONF_DIR",
    "CLASSPATH_PREPEND_DISTCACHE",
    "PATH",
    "LANG",
    "TZ",
)


def node_variables(submitted: Mapping[str, str], nodes_own: Mapping[str, str]) -> dict[str, str]:
    """The list is fixed, so that no submitter can ask for the rest of a supervisor's environment."""
    return {name: nodes_own[name] for name in NAMES if name in nodes_own} if WANTED in submitted else {}
