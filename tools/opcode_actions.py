"""Run by each CPython for generate_schemas.py: prints `Layout::opcodes`, `caches` and `arguments`."""

import dis
import opcode
import re
import sys

ACTIONS = {
    "c": r"CALL|CALL_KW|CALL_FUNCTION(_KW|_EX)?|CALL_METHOD",
    "g": r"FOR_ITER|SEND|YIELD_FROM",
    "f": r"LOAD_ATTR|BINARY_SUBSCR|BINARY_OP",
    "s": r"EXIT_INIT_CHECK",
    "r": r"RETURN_VALUE|RETURN_CONST",
    "i": r"LOAD_FAST\w*|LOAD_CONST|LOAD_SMALL_INT|PUSH_NULL|COPY|SWAP|NOP|NOT_TAKEN"
    r"|JUMP_(FORWARD|ABSOLUTE)|POP_JUMP_IF_\w+",
    "?": r"LINE|INSTRUCTION|ENTER_EXECUTOR",
}
ARGUMENTS = {
    "N": {11: r"LOAD_GLOBAL", 12: r"LOAD_(GLOBAL|ATTR)"}.get(min(sys.version_info.minor, 12), r"(?!)"),
    "n": r"LOAD_(GLOBAL|NAME|METHOD|ATTR)|STORE_ATTR",
    "k": r"LOAD_CONST",
    "x": r"EXTENDED_ARG",
}


def family(number: int) -> str:
    specialized = {value: name for name, value in getattr(dis, "_all_opmap", dis.opmap).items()}.get(number, "")
    return str(getattr(dis, "deoptmap", {}).get(specialized, specialized)).replace("INSTRUMENTED_", "")


def letters(table: "dict[str, str]") -> str:
    return "".join(next((key for key, names in table.items() if re.fullmatch(names, name)), ".") for name in families)


def caches(name: str) -> str:
    return chr(ord("0") + sum(getattr(opcode, "_cache_format", {}).get(name, {}).values()))


families = [family(number) for number in range(256)]
print("opcodes", letters(ACTIONS))
print("arguments", letters(ARGUMENTS))
print("caches", "".join(map(caches, families)))
