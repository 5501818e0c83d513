"""``python -m sklearn_gpu``: run a script or a module under the plugin, or list the devices."""

import argparse
import atexit
import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from types import ModuleType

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
        "--report": "at the end, list what ran where and what took the time, on standard error",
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
    """Run a program as ``python`` would. Unlike ``runpy.run_path``, it stays ``__main__``."""
    sys.argv[:] = command
    program = sys.modules["__main__"] = ModuleType("__main__")
    vars(program)["__builtins__"] = builtins
    run_as_main = vars(runpy)["_run_module_as_main"]  # What ``python -m`` itself calls.
    if is_module:
        run_as_main(command[0])
        return
    path = os.path.join(os.getcwd(), command[0])
    if pkgutil.get_importer(path) is not None:  # A directory or a zip file.
        sys.path[: int(not sys.flags.safe_path)] = [path]
        run_as_main("__main__", alter_argv=False)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(path).resolve().parent)
    vars(program).update(__file__=path, __cached__=None)
    if path.endswith(".pyc"):
        program.__loader__ = loader = SourcelessFileLoader("__main__", path)
        code = loader.get_code("__main__")
    else:
        program.__loader__ = SourceFileLoader("__main__", path)
        code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    assert code is not None
    exec(code, vars(program))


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
    # The program's threads and exit handlers outlive this call, so the plugin stays on. Handlers
    # run in reverse, so the report comes after theirs.
    engine.enable(
        force=options.force, strict=options.strict, verify=options.verify, profile=options.report
    )
    if options.report:
        atexit.register(lambda: print(engine.report(), file=sys.stderr))
    run(command, is_module)
    return 0


if __name__ == "__main__":
    sys.exit(main())
