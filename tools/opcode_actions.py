"""Run by each CPython for generate_schemas.py: prints the members of `Layout` that describe opcodes."""

import dis
import opcode
import re
import sys
from collections.abc import Callable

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
ARGUMENT_EFFECTS: "dict[str, Callable[[int], int]]" = {
    ".": lambda argument: 0,
    "+": lambda argument: argument,
    "-": lambda argument: -argument,
    "=": lambda argument: -2 * argument,
    "o": lambda argument: argument & 1,
    "O": lambda argument: -(argument & 1),
    "f": lambda argument: -bin(argument & 15).count("1"),
    "s": lambda argument: -(argument >> 2 & 1),
    "u": lambda argument: (argument & 255) + (argument >> 8),
}
ENDS = r"RETURN_VALUE|RETURN_CONST|RAISE_VARARGS|RERAISE"
JUMPS = r"JUMP_(FORWARD|ABSOLUTE|BACKWARD\w*)"


def family(number: int) -> str:
    specialized = {value: name for name, value in getattr(dis, "_all_opmap", dis.opmap).items()}.get(number, "")
    return str(getattr(dis, "deoptmap", {}).get(specialized, specialized)).replace("INSTRUMENTED_", "")


def letters(table: "dict[str, str]") -> str:
    return "".join(next((key for key, names in table.items() if re.fullmatch(names, name)), ".") for name in families)


def caches(name: str) -> str:
    return chr(ord("0") + sum(getattr(opcode, "_cache_format", {}).get(name, {}).values()))


def stack_effect(name: str, jump: bool) -> "tuple[str, str]":
    """The letters for the fixed part and for the `ArgumentEffect`."""
    number = dis.opmap.get(name, dis.opmap["NOP"])
    has_argument = number in dis.hasarg if hasattr(dis, "hasarg") else number >= dis.HAVE_ARGUMENT
    arguments = [2, 3] if name == "BUILD_SLICE" else [*range(1, 16), 258]
    effects = {each: dis.stack_effect(number, each if has_argument else None, jump=jump) for each in arguments}
    for letter, part in ARGUMENT_EFFECTS.items():
        fixed, *others = {effect - part(argument) for argument, effect in effects.items()}
        if not others:
            return chr(ord("M") + fixed), letter
    raise AssertionError(f"the stack effect of {name} has a new form")


def flow(name: str) -> str:
    number = dis.opmap.get(name)
    if number not in dis.hasjrel + dis.hasjabs:
        return "e" if re.fullmatch(ENDS, name) else "."
    # From 3.14, the argument of END_ASYNC_FOR points back at its SEND, for monitoring only.
    letter = "a" if number in dis.hasjabs else "b" if "BACKWARD" in name else "." if name == "END_ASYNC_FOR" else "f"
    return letter.upper() if re.fullmatch(JUMPS, name) else letter


families = [family(number) for number in range(256)]
print("opcodes", letters(ACTIONS))
print("arguments", letters(ARGUMENTS))
print("caches", "".join(map(caches, families)))
print("instructions.names", "".join(f"{name}," for name in families))
print("instructions.effects", "".join(stack_effect(name, False)[0] for name in families))
print("instructions.jump_effects", "".join(stack_effect(name, True)[0] for name in families))
print("instructions.argument_effects", "".join(stack_effect(name, False)[1] for name in families))
print("instructions.flows", "".join(map(flow, families)))
