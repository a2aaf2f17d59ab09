"""Running extractors on a Dask cluster whose workers see the same paths."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from types import ModuleType
from typing import Any

from pytest_realism.errors import SetupError, first_line, import_extra
from pytest_realism.features.extractor import Job, Rows, finish_batch, prepare_job

CONNECT_SECONDS = 10
WORKER_SECONDS = 120
_BATCH = 16


def run_on_cluster(jobs: list[Job], batch_size: int | None, address: str) -> Iterator[Rows]:
    distributed = import_extra("distributed", "dask", "A scheduler")
    client = _connect(distributed, address)
    size = batch_size or _BATCH
    batches = (jobs[start : start + size] for start in range(0, len(jobs), size))
    with client:
        running: set[Any] = set()
        try:
            while True:
                client.wait_for_workers(1, timeout=WORKER_SECONDS)
                # A short queue keeps the scheduler's memory flat, however many frames wait.
                room = max(0, 3 * sum(client.nthreads().values()) - len(running))
                for batch in islice(batches, max(room, not running)):
                    running.add(client.submit(run_batch, _with_absolute_paths(batch), pure=False))
                if not running:
                    return
                try:
                    with client.as_current():
                        done, running = distributed.wait(running, 10, "FIRST_COMPLETED")
                except TimeoutError:
                    continue
                yield from (future.result() for future in done)
        except (OSError, distributed.KilledWorker, distributed.CancelledError) as error:
            raise SetupError(
                f"The Dask cluster at {address} stopped working: {first_line(error)} Finished "
                "frames are cached, so check its scheduler and workers, and run again."
            ) from None


def _connect(distributed: ModuleType, address: str) -> Any:
    try:
        # A client that is given either of these faults hangs for 20 seconds as it is freed.
        distributed.comm.get_address_host_port(address)
        if address.startswith(("tls:", "wss:")) and not distributed.Security().tls_ca_file:
            raise ValueError("Dask's configuration names no TLS certificates")
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(
            f"No Dask scheduler answers at {address}: {first_line(error)} Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786, or leave it out to run here."
        ) from None


def run_batch(jobs: list[Job]) -> Rows:
    return finish_batch([prepare_job(job) for job in jobs])


def _with_absolute_paths(jobs: list[Job]) -> list[Job]:
    return [(replace(frame, path=frame.path.absolute()), lacking) for frame, lacking in jobs]
