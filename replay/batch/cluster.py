"""Spreads clips over a Dask cluster whose workers see the same files."""

import itertools
from collections.abc import Sequence

from replay.batch.resume import code_version
from replay.batch.tasks import Outcome, Task
from replay.batch.workers import Outcomes, Work, crashed
from robot_listen.errors import ListenError

CONNECT_S = 15.0
FIRST_WORKER_S = 120.0
IN_FLIGHT = 1000  # tasks; finished ones hold their events on the cluster until they are fetched


def run_on_cluster(work: Work, tasks: Sequence[Task], address: str) -> Outcomes:
    """Each task with its outcome, in the order in which they finish. Dask redoes a dead worker's clips."""
    try:
        from distributed import Client, KilledWorker, as_completed
        from distributed.client import FutureCancelledError
    except ImportError as error:
        raise ListenError("--scheduler needs Dask. In a clone, run: pip install '.[dask]'") from error
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ListenError(f"No Dask scheduler answers at {address}: {error}. Check the address.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_S)
        except TimeoutError as error:
            raise ListenError(f"The scheduler at {address} has no workers. Start `dask worker`.") from error
        version = code_version()
        futures = (client.submit(_checked, work, task, version, pure=False) for task in tasks)
        submitted = zip(futures, tasks, strict=True)
        running = dict(itertools.islice(submitted, IN_FLIGHT))
        finished = as_completed(running, loop=client.loop)
        for future in finished:
            try:
                outcome = future.result()
            except KilledWorker as error:
                outcome = crashed(error.allowed_failures + 1)
            except (FutureCancelledError, OSError) as error:
                raise ListenError(f"Lost the scheduler at {address}. Start it and run this again.") from error
            yield running.pop(future), outcome
            for following, task in itertools.islice(submitted, 1):
                running[following] = task
                finished.add(following)


def _checked(work: Work, task: Task, version: str) -> Outcome:
    if code_version() != version:
        raise ListenError("A Dask worker has another version of robot-listen. Install the same everywhere.")
    return work(task)
