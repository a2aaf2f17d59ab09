"""Running jobs, in this machine's threads or on a Dask cluster."""

from __future__ import annotations

import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from threading import Event
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from pytest_realism.compute.features.extractor import Extractor, Job, Rows, finish_batch
from pytest_realism.compute.features.scanning import Scan, Scanner
from pytest_realism.core.errors import RealismError, SetupError, first_line, import_extra
from pytest_realism.core.settings import Settings
from pytest_realism.core.version import __version__
from pytest_realism.data.clips import import_opencv
from pytest_realism.data.sources import read_ahead

MAX_THREADS = 16
CONNECT_SECONDS = 10
WORKER_SECONDS = 120
_BATCH = 16
T = TypeVar("T")
U = TypeVar("U")
Work = TypeVar("Work", list[Job], Scan)


def run(jobs: list[Job], settings: Settings) -> Iterator[tuple[list[Job], Rows]]:
    """Yield each finished batch with its rows, from the cluster if there is one."""
    size = settings.batch_size or _BATCH
    batches = (jobs[start : start + size] for start in range(0, len(jobs), size))
    address = settings.scheduler
    return _distribute(batches, address) if address else _run_here(jobs, settings.batch_size)


def scan(scans: list[Scan], settings: Settings) -> Iterator[tuple[Scan, Rows]]:
    address = settings.scheduler
    return _distribute(iter(scans), address) if address else _scan_here(scans)


def _run_here(jobs: list[Job], batch_size: int | None) -> Iterator[tuple[list[Job], Rows]]:
    threads = _threads()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="realism-decode")
    # Our threads fill the cores, so numpy's own would only compete with them.
    numpy_threads = _numpy_blas().limit(limits=1)
    waiting = read_ahead(jobs, Job.whole_files)
    try:
        # These start now, so that frames decode while torch is imported.
        ahead = deque(pool.submit(job.prepare) for job in islice(waiting, 32))
        ahead[0].result()  # A folder that can't be read should say so before any model loads.
        size = batch_size or max(e.batch_size() for e in jobs[0].upstreams.values())
        for start in range(0, len(jobs), size):
            room = max(0, 2 * max(size, threads) - len(ahead))
            ahead.extend(pool.submit(job.prepare) for job in islice(waiting, room))
            batch = jobs[start : start + size]
            yield batch, finish_batch(batch, [ahead.popleft().result() for _ in batch])
    finally:
        pool.shutdown(cancel_futures=True)
        waiting.close()
        numpy_threads.restore_original_limits()


def _scan_here(scans: list[Scan]) -> Iterator[tuple[Scan, Rows]]:
    """Scan clips on this machine, one in each thread. Few are read ahead, to bound memory."""
    cv2 = import_opencv()
    threads, waiting, their_threads = _threads(), iter(scans), cv2.getNumThreads()
    pool, stop = ThreadPoolExecutor(threads, thread_name_prefix="realism-scan"), Event()
    cv2.setNumThreads(1)  # On pictures this small, its threads cost more than they save.
    try:
        ahead = deque(pool.submit(scan.prepare, stop) for scan in islice(waiting, threads))
        for scan in scans:
            prepared = ahead.popleft().result()
            ahead.extend(pool.submit(later.prepare, stop) for later in islice(waiting, 1))
            yield scan, scan.finish(*prepared)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(their_threads)


def on_every_core(work: Callable[[T], U], items: Iterable[T]) -> Generator[U]:
    """Yield the result of `work` for each item, in order. Closing it cancels what is left."""
    with ThreadPoolExecutor(_threads()) as pool:
        yield from pool.map(work, items)


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def _numpy_blas() -> ThreadpoolController:
    """Return a thread controller for numpy's own BLAS alone, since torch may use the others."""
    libraries, home = ThreadpoolController(), str(Path(np.__file__).resolve().parent)
    paths = [library["filepath"] for library in libraries.info()]
    return libraries.select(filepath=[path for path in paths if path.startswith(home)])


def _distribute(batches: Iterator[Work], address: str) -> Iterator[tuple[Work, Rows]]:
    distributed = import_extra("distributed", "dask", "A scheduler")
    client = _connect(distributed, address)
    with client:
        running: dict[Any, Work] = {}
        try:
            while True:
                client.wait_for_workers(1, timeout=WORKER_SECONDS)
                # A short queue keeps the scheduler's memory flat, however many frames wait.
                room = max(0, 3 * sum(client.nthreads().values()) - len(running))
                for batch in islice(batches, max(room, not running)):
                    work = _packed(batch), _what_is_computed(batch)
                    running[client.submit(run_batch, *work, pure=False)] = batch
                if not running:
                    return
                try:
                    with client.as_current():
                        done, _ = distributed.wait(list(running), 10, "FIRST_COMPLETED")
                except TimeoutError:
                    continue
                yield from ((running.pop(future), future.result()) for future in done)
        except RealismError:
            raise
        # A client that has lost its scheduler raises whatever its half-closed state leads to.
        except (Exception, distributed.CancelledError) as error:
            cause = first_line(error) if client.status == "running" else "Its scheduler is gone."
            raise SetupError(
                f"The Dask cluster at {address} stopped working: {cause} Finished "
                "frames are cached, so check its scheduler and workers, and run again."
            ) from None


def _connect(distributed: ModuleType, address: str) -> Any:
    try:
        # Check the address first. A client with a bad one hangs for 20 seconds as it is freed.
        distributed.comm.get_address_host_port(address)
        if address.startswith(("tls:", "wss:")) and not distributed.Security().tls_ca_file:
            raise ValueError("Dask's configuration names no TLS certificates")
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(
            f"No Dask scheduler answers at {address}: {first_line(error)} Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786, or leave it out to run here."
        ) from None


def run_batch(packed: bytes, expected: set[str]) -> Rows:
    work = pickle.loads(packed)  # from the client, as is everything that Dask runs
    # Rows are cached under the client's keys, so the worker must run the same code.
    if different := _what_is_computed(work) - expected:
        raise SetupError(
            f"A Dask worker has {min(different)}, which this machine does not. "
            "Install the same version of pytest-realism everywhere."
        )
    if isinstance(work, Scan):
        return work.finish(*work.prepare())
    return finish_batch(work, [job.prepare() for job in read_ahead(work, Job.whole_files)])


def _tools(work: list[Job] | Scan) -> list[Extractor | Scanner]:
    if isinstance(work, Scan):
        return [*work.scanners, *_tools(list(work.riders.values()))]
    return [extractor for job in work for extractor in job.extractors]


def _what_is_computed(work: list[Job] | Scan) -> set[str]:
    return {f"pytest-realism {__version__}", *(tool.key for tool in _tools(work))}


def _packed(work: list[Job] | Scan) -> bytes:
    """Pickle the work with the code of a user's extractor, since workers lack a conftest.py."""
    import cloudpickle

    tools = _tools(work)
    called = (name for tool in tools if isinstance(tool, Extractor) for name in tool.user_modules)
    for name in {*called, *(type(tool).__module__ for tool in tools)}:
        if not name.startswith("pytest_realism.") and name in sys.modules:
            cloudpickle.register_pickle_by_value(sys.modules[name])
    return bytes(cloudpickle.dumps(work))
