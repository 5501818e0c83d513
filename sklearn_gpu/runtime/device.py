"""The description of a device, and the way to its queue."""

import threading
from dataclasses import dataclass

from .backends import Queue, load_backend, refuse_after_fork
from .driver_calls import check_room_to_open, driver_call
from .errors import DeviceError

_queues: dict[tuple[str, int], Queue] = {}
_queues_lock = threading.Lock()


@dataclass(frozen=True)
class Device:
    """A device that can run kernels. :func:`sklearn_gpu.devices` lists them.

    Attributes
    ----------
    backend : str
        ``"cuda"``, ``"dpctl"`` or ``"opencl"``.
    index : int
        Its number within the back end.
    kind : str
        ``"cpu"`` or ``"gpu"``. It decides which form of the kernels runs.
    name : str
        The maker's name for it.
    compute_units : int
        Cores of a CPU, multiprocessors of a GPU.
    vector_width : int
        32-bit integers in one of a CPU's vector registers.
    max_group_size : int
        Most work-items in a work-group.
    local_memory, total_memory : int
        Bytes of a work-group's memory, and of the device's.
    has_float64 : bool
        Whether its kernels can compute in float64.
    compute_capability : int
        On CUDA, 90 for ``sm_90``. Otherwise 0.
    is_x86 : bool
        Whether it is an x86 CPU whose compiler takes LLVM's intrinsics.
    driver : str
        The version of an OpenCL device's driver.
    unit_speed : float
        A GPU's float32 multiply-adds in a nanosecond, for each compute unit. It is a rough figure.
    float64_slowdown : int
        How many times slower its float64 is.
    is_integrated : bool
        Whether it is a GPU whose memory is the host's.
    defect : str
        Why it can't run kernels, if it can't. No such device is listed or chosen.
    """

    backend: str
    index: int
    kind: str
    name: str
    compute_units: int
    vector_width: int
    max_group_size: int
    local_memory: int
    total_memory: int
    has_float64: bool = True
    compute_capability: int = 0
    is_x86: bool = False
    driver: str = ""
    unit_speed: float = 250.0
    float64_slowdown: int = 2
    is_integrated: bool = False
    defect: str = ""

    @property
    def uses_host_memory(self) -> bool:
        return self.kind == "cpu" or self.is_integrated

    @property
    def queue(self) -> Queue:
        """The device's in-order queue, opened on first use."""
        refuse_after_fork()
        key = (self.backend, self.index)
        if key not in _queues:
            with _queues_lock, driver_call():
                if key not in _queues:
                    check_room_to_open()
                    _queues[key] = self._open()
        return _queues[key]

    def _open(self) -> Queue:
        backend = load_backend(self.backend)
        try:
            queue: Queue = backend.open_queue(self)
        except Exception as error:  # Each vendor's library has exceptions of its own.
            reason = " ".join(str(error).split()) or type(error).__name__
            raise DeviceError(f"{self} doesn't open: {reason}") from error
        return queue

    def __hash__(self) -> int:
        return hash((self.backend, self.index))  # Every cache's key has a device, so it is short.

    def __str__(self) -> str:
        return (
            f"{self.backend}:{self.index} {self.name} ({self.kind}, "
            f"{self.compute_units} compute units, {self.total_memory / 2**30:.1f} GiB)"
        )
