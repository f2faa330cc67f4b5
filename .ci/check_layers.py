#!/usr/bin/env python3
"""Checks that the top-level modules of each crate import one another without cycles, and in the order of LAYERS."""

import graphlib
import re
import sys
from pathlib import Path

# A module may import those in earlier layers, and those in its own layer that come before it.
# Alternatives, written with "|", may not import one another. docs/architecture.md explains the layers.
LAYERS = {
    "core/src/lib.rs": [
        "workspace simd geometry image_info error io",
        "wavelet samples quantise",
        "block",
        "tile packet marker boxes codestream",
        "rate_control writer config",
        "pipeline transcode",
        "rows encoder|decoder|camera",
        "rtp|playback",
        "internal",
    ],
    "driver/src/lib.rs": [
        "error options simd memory image source",
        "parallel",
        "colour parse",
        "backend",
        "cpu|cuda",
        "dispatch",
        "encoder|decoder transcoder info image_rs",
    ],
    "driver/src/bin/jphast/main.rs": [],
    "driver/c/src/lib.rs": [],
    "driver/python/src/lib.rs": [],
    "kernels/src/lib.rs": [],
    "firmware-sim/src/lib.rs": [],
}


def read_code(path: Path) -> str:
    """Returns a source file without its comments, whose links may point anywhere."""
    return re.sub(r"(?m)//.*$", "", path.read_text())


def find_first_segments(code: str, prefix: str) -> set[str]:
    """Returns the names that follow the regular expression `prefix` in paths, inside `use` groups too."""
    names = set(re.findall(prefix + r"(\w+)", code))
    for group in re.findall(prefix + r"\{([^;]*)\};", code):
        names |= {item.strip().split("::")[0].split(" as ")[0] for item in re.sub(r"\{[^}]*\}", "", group).split(",")}
    return names


def find_imports(root: Path) -> dict[str, set[str]]:
    """Returns, for each top-level module of the crate at `root`, the others that it imports."""
    root_code = read_code(root)
    modules = re.findall(r"(?m)^(?:pub )?mod (\w+);", root_code)
    definers = {name: module for module in modules for name in find_first_segments(root_code, rf"use {module}::")}
    definers |= {module: module for module in modules}
    imports = {}
    for module in modules:
        names = set()
        for path in [*root.parent.glob(f"{module}.rs"), *root.parent.glob(f"{module}/**/*.rs")]:
            depth = len(path.relative_to(root.parent).parts) - (path.name == "mod.rs")
            code = read_code(path)
            names |= find_first_segments(code, r"\bcrate::")
            names |= find_first_segments(code, r"(?m)^use " + "super::" * depth)
        imports[module] = {definers[name] for name in names if name in definers} - {module}
    return imports


def find_violations(imports: dict[str, set[str]], layers: list[str]) -> list[str]:
    """Returns a message for a cycle in `imports`, and for each import that contradicts `layers`."""
    violations = []
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        violations.append("import cycle: " + " -> ".join(reversed(error.args[1])))
    ranks = {module: rank for rank, entry in enumerate(" ".join(layers).split()) for module in entry.split("|")}
    for module, imported in imports.items() if layers else []:
        if module not in ranks:
            violations.append(f"`{module}` is missing from LAYERS")
            continue
        later = sorted(other for other in imported if ranks.get(other, -1) >= ranks[module])
        violations += [f"`{module}` imports `{other}`, which does not precede it in LAYERS" for other in later]
    return violations


def main() -> int:
    repository = Path(__file__).parent.parent
    messages = [
        f"{root}: {violation}"
        for root, layers in LAYERS.items()
        for violation in find_violations(find_imports(repository / root), layers)
    ]
    print("\n".join(messages) or "The layers hold.")
    return 1 if messages else 0


if __name__ == "__main__":
    sys.exit(main())
