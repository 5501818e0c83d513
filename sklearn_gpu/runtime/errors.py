"""The errors that the runtime raises."""

WORK_ITEMS, LOCAL_BYTES = "work-items", "bytes of local memory"


class DeviceError(RuntimeError):
    """The device asked for is missing, lacks what a kernel needs, or was opened before a fork."""


class CompileError(RuntimeError):
    """A kernel did not compile. The message holds the compiler's log."""


class OutOfMemoryError(MemoryError):
    """A device could not provide the memory asked for."""


def check_limit(device_name: str, kernel: str, unit: str, needed: int, allowed: int) -> None:
    if needed > allowed:
        raise DeviceError(
            f"{kernel} needs {needed:,} {unit} in a work-group, and {device_name} allows "
            f"{allowed:,}. Use another device, such as device='cpu'."
        )
