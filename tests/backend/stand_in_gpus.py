"""Several GPUs where there is none: a CuPy and a driver that compute nothing, and note which device each call meets.

Run under mpiexec, each rank does a job of its own on them, and prints what it has used as JSON.
"""

import json
import math
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np

import hpcsuite
from hpcsuite.backend import gpu_probe
from hpcsuite.workloads.scattering.formfactor import programs

GPUS = 3
JOB = {"workload": "formfactor", "shape": {"type": "sphere", "radius": 5}, "q": {"x": 0, "y": 0, "z": [0, 1]}}

calls = set()
current = threading.local()


def note(call):
    calls.add((call, getattr(current, "gpu", 0)))  # as in CUDA, a new thread has GPU 0


class Device:
    compute_capability = "90"

    def __init__(self, index):
        self.index = index
        self.pci_bus_id = str(index)

    def use(self):
        current.gpu = self.index

    @property
    def mem_info(self):
        note("mem_info")
        return 10 << 30, 10 << 30


class Pool:
    held = 0

    def malloc(self, size):
        note("malloc")
        self.held += size
        return np.empty(size, np.uint8)

    def free_all_blocks(self):
        note("free")

    def total_bytes(self):
        return self.held

    def set_limit(self, size):
        pass


class Pinned(bytearray):
    def __del__(self):
        note("free pinned")


class Array:
    def __init__(self, shape, dtype, memory):
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.size = math.prod(shape)
        self.nbytes = len(memory)
        self.flags = SimpleNamespace(c_contiguous=True)
        self.data = SimpleNamespace(memset_async=lambda *_: note("clear"), copy_from_host_async=lambda *_: note("fill"))

    def get(self, out):
        note("download")


class RawModule:
    def __init__(self, path):
        note("load")

    def get_function(self, name):
        return lambda *_, **__: note("launch")


def install():
    def count(number):
        number._obj.value = GPUS
        return 0

    def properties(index):
        sizes = {"multiProcessorCount": 1, "maxThreadsPerMultiProcessor": 128}
        return {"name": f"GPU {index}".encode(), "uuid": [index], **sizes}

    driver = SimpleNamespace(cuInit=lambda _: 0, cuDeviceGetCount=count, cuDeviceGet=lambda *_: 1)
    gpu_probe.nvidia_driver = lambda: driver
    steps = dict.fromkeys(("createProgram", "compileProgram", "getCUBIN", "destroyProgram"), lambda *_: b"")
    cuda = SimpleNamespace(
        Device=Device,
        MemoryPool=Pool,
        PinnedMemoryPool=Pool,
        PinnedMemory=lambda size: note("pin") or Pinned(size),
        PinnedMemoryPointer=lambda memory, offset: memory,
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: note("wait")),
        driver=SimpleNamespace(CUDADriverError=LookupError),
        runtime=SimpleNamespace(getDeviceProperties=properties),
        nvrtc=SimpleNamespace(getVersion=lambda: (0, 0), getSupportedArchs=lambda: [90], **steps),
    )
    about = {"__spec__": ModuleSpec("cupy", None), "__version__": "0"}
    sys.modules["cupy"] = SimpleNamespace(cuda=cuda, ndarray=Array, RawModule=RawModule, **about)
    sys.modules["cupy.cuda"] = cuda


def use_from_new_threads(gpu):
    def on_new_thread(work, *arguments, **keywords):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work, *arguments, **keywords).result()

    backend = gpu_probe.open_gpu(gpu)
    program = programs.grid(double=False)
    array = on_new_thread(backend.empty, [3], np.float64)
    on_new_thread(backend.clear, array)
    on_new_thread(backend.fill, array, np.zeros(3))
    module = on_new_thread(backend.module, program)
    on_new_thread(module.launch, "list_points", 1, axes=array, nx=1, ny=1, nz=1, points=array)
    on_new_thread(backend.download, array)
    on_new_thread([on_new_thread(backend.staging, 8)].clear)
    on_new_thread(backend.empty, [600 << 20], np.uint8)  # more than stays reserved
    for work in (backend.available_memory, backend.wait, backend.release_memory, backend.rest):
        on_new_thread(work)
    on_new_thread(backend.limit_memory, 1 << 20)


def error_of_a_run():
    try:
        hpcsuite.run(JOB)
    except hpcsuite.HpcsuiteError as error:
        return str(error)


def main():
    install()
    from mpi4py import MPI

    rank = MPI.COMM_WORLD.rank
    report = {"rank": rank}
    for name, comm in {"alone": MPI.COMM_SELF, "pairs": MPI.COMM_WORLD.Split(rank // 2), "all": None}.items():
        result = hpcsuite.run(JOB, backend="gpu", memory="64M", comm=comm)
        row = comm.rank if comm else rank
        report[name] = [result["/run/device"][row], int(result["/run/budget_bytes"][row]) >> 20]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        report["forked"] = pool.apply(error_of_a_run)
    use_from_new_threads(rank)
    report["calls"] = sorted(calls)
    if reports := MPI.COMM_WORLD.gather(report):
        print(json.dumps(reports))


if __name__ == "__main__":
    main()
