"""Rewriting OpenCL C for a back end.

Kernels are written once, as plain OpenCL C, with one addition: a parameter such as
``const long shape[8]`` takes a tuple by value. For OpenCL, every pointer parameter gains an
element offset, since OpenCL buffers have no pointer arithmetic on the host. For CUDA, the address
space keywords are replaced, and ``cuda_prelude.cuh`` supplies the built-in functions.
"""

import re
from importlib.resources import files
from typing import NamedTuple

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(r"\b(?:__)?kernel\s+void\s+(\w+)\s*\(([^)]*)\)\s*\{")
_ALIAS = re.compile(r"^\s*#define\s+(\w+)\s+(\w+)\s*$|\btypedef\s+(\w+)\s+(\w+)\s*;", re.MULTILINE)
_QUALIFIER = re.compile(r"\b(?:__)?(?:global|constant|private|const|restrict|volatile)\b")
_PARAMETER = re.compile(r"\s*(\w+)\s*(\*?)\s*\b(\w+)\s*(?:\[\s*(\d+)\s*\])?\s*")
_LINE = re.compile(r'\s*#line\s+(\d+)(?:\s+"([^"]*)")?')

_OPENCL_PRELUDE = """\
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
"""
_CUDA_REPLACEMENTS = [
    (r"\b(?:__)?local\b(?=[\w\s]*\*)", ""),
    (r"\b(?:__)?local\b", "__shared__ __align__(16)"),
    (r"\b(?:__)?(?:global|private)\b", ""),
    (r"\brestrict\b", "__restrict__"),
    (r"\blong\b", "cl_long"),  # CUDA's long has 32 bits on Windows.
    (r"\bulong\b", "cl_ulong"),
]


class Parameter(NamedTuple):
    """A kernel's parameter. `length` is 0 unless it takes a tuple."""

    name: str
    type: str
    is_pointer: bool
    is_const: bool
    length: int


def _without_comments(source: str) -> str:
    return _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), source)


def _declarations(kernel: re.Match[str]) -> list[str]:
    return [] if kernel[2].strip() in ("", "void") else kernel[2].split(",")


def _parse(declaration: str) -> Parameter:
    plain = re.sub(r"\bunsigned\s+(?=char|short|int|long)", "u", _QUALIFIER.sub("", declaration))
    match = _PARAMETER.fullmatch(plain)
    if match is None:
        raise ValueError(
            f"Kernel parameters are global pointers and numbers. Got {declaration.strip()!r}."
        )
    is_const = bool(re.search(r"\bconst\b", declaration.partition("*")[0]))
    return Parameter(match[3], match[1], bool(match[2]), is_const, int(match[4] or 0))


def kernel_signatures(source: str) -> dict[str, list[Parameter]]:
    """Return each kernel's parameters, with the types that macros and typedefs stand for."""
    source = _without_comments(source)
    aliases = {found[1] or found[4]: found[2] or found[3] for found in _ALIAS.finditer(source)}

    def resolved(parameter: Parameter) -> Parameter:
        name = parameter.type
        for _ in aliases:
            name = aliases.get(name, name)
        return parameter._replace(type=name)

    return {
        kernel[1]: [resolved(_parse(declaration)) for declaration in _declarations(kernel)]
        for kernel in _KERNEL.finditer(source)
    }


def _rewrite_kernels(source: str, opening: str, with_offsets: bool) -> str:
    def rewrite(kernel: re.Match[str]) -> str:
        declarations, statements = [], []
        for declaration in _declarations(kernel):
            name, type_name, is_pointer, _, length = _parse(declaration)
            if length:
                items = [f"{name}_{i}" for i in range(length)]
                declarations += [f"{type_name} {item}" for item in items]
                statements.append(f"const {type_name} {name}[] = {{{', '.join(items)}}};")
            elif is_pointer and with_offsets:
                declarations += [declaration.strip(), f"long {name}_offset_"]
                statements.append(f"{name} += {name}_offset_;")
            else:
                declarations.append(declaration.strip())
        # As many lines as before, so that the compiler's line numbers stay true.
        lines = "\n" * kernel[0].count("\n")
        return f"{opening} {kernel[1]}({', '.join(declarations)}) {{{' '.join(statements)}{lines}"

    return _KERNEL.sub(rewrite, _without_comments(source))


def _replace_outside_quotes(pattern: str, replacement: str, source: str) -> str:
    """Quoted text is inline PTX, which has a `global` of its own."""
    return re.sub(f'("[^"\n]*")|{pattern}', lambda found: found[1] or replacement, source)


def to_opencl(source: str, group_size: int) -> str:
    # Without the hint, Intel's compiler spends long on vectors across the items that a group lacks.
    hint = ", vec_type_hint(float16)" if group_size == 1 else ""
    opening = f"__attribute__((reqd_work_group_size({group_size}, 1, 1){hint})) kernel void"
    rewritten = _rewrite_kernels(source, opening, with_offsets=True)
    return f'{_OPENCL_PRELUDE}#line 1 "source"\n{rewritten}'


def with_true_lines(log: str, translated: str) -> str:
    """Apply the ``#line`` directives of `translated` to a log from NVIDIA, which ignores them."""
    lines = translated.split("\n")

    def relocate(position: re.Match[str]) -> str:
        name, number = "<kernel>", 1
        for line in lines[: int(position[1]) - 1]:
            directive = _LINE.match(line)
            number = int(directive[1]) if directive else number + 1
            name = (directive and directive[2]) or name
        return f"{name}:{number}:"

    return re.sub(r"<kernel>:(\d+):", relocate, log)


def to_cuda(source: str, group_size: int) -> str:
    # A source may define this macro, to trade registers for work-groups per multiprocessor.
    residency = ", MIN_RESIDENT_GROUPS" if "MIN_RESIDENT_GROUPS" in source else ""
    opening = f'extern "C" __global__ void __launch_bounds__({group_size}{residency})'
    source = _rewrite_kernels(source, opening, with_offsets=False)
    for pattern, replacement in _CUDA_REPLACEMENTS:
        source = _replace_outside_quotes(pattern, replacement, source)
    prelude = files(__package__).joinpath("cuda_prelude.cuh").read_text()
    return f"{prelude}#line 1\n{source}"
