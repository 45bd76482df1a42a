"""Starting a command under `torchrun` without losing its exit status."""

import os
from collections.abc import Collection, Sequence

from torch.distributed import run
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError


def torchrun(words: Sequence[str], statuses: Collection[int]) -> int:
    """Take torchrun's options and then a tadbench command. torchrun itself ends with 1 for any of the `statuses`."""
    options = run.parse_args(["--module", *words])
    options.training_script_args.insert(0, options.training_script)
    options.training_script = "tadbench.harness"
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # As torchrun would, with a warning that does not hold here.
    try:
        run.run(options)
    except ChildFailedError as error:
        if (status := error.get_first_failure()[1].exitcode) not in statuses:
            raise
        return status
    except SignalException as signal:
        return 128 + signal.sigval
    return 0
