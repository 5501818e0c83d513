"""``python -m sklearn_gpu --info``."""

import argparse
import sys

from . import __version__
from .runtime import DeviceError, describe_backends, get_config, resolve_device


def print_info() -> int:
    print(f"sklearn_gpu {__version__}\n{describe_backends()}")
    try:
        print(f"device={get_config()['device']!r} selects {resolve_device()}")
    except (DeviceError, ValueError) as error:
        print(str(error).splitlines()[0], file=sys.stderr)
        return 1
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m sklearn_gpu")
    parser.add_argument(
        "--info", action="store_true", help="list the devices, and say why a back end is missing"
    )
    if parser.parse_args().info:
        return print_info()
    parser.print_help()
    return 0


if __name__ == "__main__":
    sys.exit(main())
