"""Worker processes on this machine. Each has one case at a time, so a crash names its case."""

import os
import queue
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from adagradreg.core.errors import InputError, RegistrationError
from adagradreg.core.messages import Decoder, Message, encode
from adagradreg.core.names import SIDES
from adagradreg.files.source_files import files_read, paths_among
from adagradreg.studies.batch.case_list import Case

# Not multiprocessing, which would run the user's script again, and outlive a killed parent.
_WORKER = "import sys; sys.path.insert(0, sys.argv[1]); from adagradreg.worker import main; main()"
_ENGINE_BYTES, _PER_INPUT_BYTE = 1.5e9, 8
_WORKERS_PER_GPU = 4
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


class _Worker:
    def __init__(self) -> None:
        self.environment: dict[str, str] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def ask(self, kind: str, **values: Any) -> dict[str, Any]:
        if self._process is None or self._process.poll() is not None:
            if self._is_closed:
                raise RegistrationError("The batch was stopped.")
            command = [sys.executable, "-c", _WORKER, str(Path(__file__).parents[3])]
            environment = os.environ | self.environment
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, env=environment)
        process, decoder = self._process, Decoder()
        assert process.stdin is not None
        assert process.stdout is not None
        with suppress(OSError, ValueError):
            process.stdin.writelines(encode(Message(kind, 1, values)))
            while data := process.stdout.read(1 << 16):
                for message in decoder.feed(data):
                    if message.kind == "error":
                        raise RegistrationError(message.values["text"])
                    return message.values
        raise RegistrationError(
            f"Its process ended with status {process.wait()}, perhaps for lack of memory; "
            "run again, with fewer workers if need be."
        )

    def stop(self) -> None:
        self._is_closed = True
        if self._process is not None and self._process.stdin is not None:
            # As for Slicer's worker: under a launcher, killing would orphan it.
            self._process.stdin.close()
            self._process.wait()


@contextmanager
def submitter(cases: list[Case], extras: list[str], count: int | None) -> Iterator[Any]:
    """Yield a function from a case to the future of its outcome."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    gpus = (
        _gpus() if any(case.settings.get("device", "").lower() != "cpu" for case in cases) else []
    )
    most = min(cores, _WORKERS_PER_GPU * len(gpus) or cores, _fitting_in_memory(cases))
    workers = [_Worker() for _ in range(max(1, min(count or most, len(cases))))]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    threads = str(max(1, cores // len(workers)))
    for number, worker in enumerate(workers):
        names = ("OMP_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
        worker.environment = dict.fromkeys(names, threads)
        if gpus:
            worker.environment["CUDA_VISIBLE_DEVICES"] = gpus[number % len(gpus)]
        idle.put(worker)

    def run(case: Case) -> Any:
        worker = idle.get()
        try:
            return worker.ask("case", case=case, extras=extras)["outcome"]
        finally:
            idle.put(worker)

    def submit(case: Case) -> Future[Any]:
        return pool.submit(run, case)

    pool = ThreadPoolExecutor(len(workers))
    try:
        yield submit
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
        pool.shutdown()


def _gpus() -> list[str]:
    """Ask the driver's own tool, which takes a moment, where torch takes seconds."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in visible.split(",") if name not in ("", "-1")]
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True, timeout=20).split()
    return []


def _fitting_in_memory(cases: list[Case]) -> int:
    free_bytes = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        free_bytes = min(free_bytes, int(_CGROUP_LIMIT.read_text()))
    largest = 0
    for path in set(paths_among(case.sources[side] for case in cases for side in SIDES)):
        with suppress(OSError, InputError):
            largest = max(largest, sum(file.stat().st_size for file in files_read(path)))
    return int(free_bytes // (_ENGINE_BYTES + 2 * _PER_INPUT_BYTE * largest))
