"""The errors that the runtime raises."""


class DeviceError(RuntimeError):
    """The device asked for is missing, or cannot be used from this process."""


class CompileError(RuntimeError):
    """A kernel did not compile. The message holds the compiler's log."""


class OutOfMemoryError(MemoryError):
    """A device could not provide the memory asked for."""
