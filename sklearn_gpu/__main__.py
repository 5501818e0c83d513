"""``python -m sklearn_gpu``: run a script or a module under the plugin, or list the devices."""

import argparse
import runpy
import sys
from pathlib import Path

from . import __version__, engine
from .runtime import DeviceError, describe_backends, get_config, resolve_device, set_config


def print_info() -> int:
    print(f"sklearn_gpu {__version__}\n{describe_backends()}")
    try:
        print(f"device={get_config()['device']!r} selects {resolve_device()}")
    except (DeviceError, ValueError) as error:
        print(str(error).splitlines()[0], file=sys.stderr)
        return 1
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m sklearn_gpu",
        usage="%(prog)s [options] (script.py | -m module) [arguments]\n       %(prog)s --info",
        description="Run unchanged scikit-learn code on sklearn_gpu's kernels.",
        allow_abbrev=False,
    )
    flags = {
        "--info": "list the devices, and say why a back end is missing",
        "--report": "at the end, list what ran where, on standard error",
        "--force": "serve every supported call, even where scikit-learn is faster",
        "--strict": "raise an error where a call would fall back to scikit-learn",
        "--verify": "check a sample of each answer in float64",
    }
    for flag, meaning in flags.items():
        parser.add_argument(flag, action="store_true", help=meaning)
    parser.add_argument("--device", help="such as cpu, gpu or cuda:1")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="a script and its arguments")
    return parser


def run(command: list[str], is_module: bool) -> None:
    """Run a program as ``python`` would."""
    sys.argv[:] = command
    if is_module:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(command[0]).resolve().parent)
    runpy.run_path(command[0], run_name="__main__")


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    try:
        set_config(device=options.device)
    except ValueError as error:
        parser.error(str(error))
    if options.info:
        return print_info()
    is_module, command = options.module is not None, (options.module or []) + options.script
    if not command:
        if len(sys.argv) > 1:
            parser.error("name a script, or a module after -m")
        parser.print_help()
        return 0
    if not is_module and not Path(command[0]).exists():
        parser.error(f"there is no script {command[0]!r}")
    try:
        with engine.enabled(force=options.force, strict=options.strict, verify=options.verify):
            run(command, is_module)
    finally:
        if options.report:
            print(engine.report(), file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main())
