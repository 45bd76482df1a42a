"""The processor cores that this process may use."""

import os


def node_cores() -> int:
    """The cores that the machine, a container or Slurm grants to the run on this node."""
    from joblib import cpu_count

    cores = cpu_count(only_physical_cores=True)
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK") or cores))


def granted_cores() -> int:
    """This process's share of those, where `torchrun` started several."""
    return max(node_cores() // int(os.environ.get("LOCAL_WORLD_SIZE") or 1), 1)
