"""Run by each CPython for generate_schemas.py: prints a letter of `Action` for each of its 256 opcodes."""

import dis
import re

ACTIONS = {
    "c": r"CALL|CALL_KW|CALL_FUNCTION_EX",
    "g": r"FOR_ITER|SEND",
    "f": r"LOAD_ATTR|BINARY_SUBSCR|BINARY_OP",
    "s": r"EXIT_INIT_CHECK",
    "r": r"RETURN_VALUE|RETURN_CONST",
    "i": r"LOAD_FAST\w*|LOAD_CONST|LOAD_SMALL_INT|PUSH_NULL|COPY|SWAP|NOP|NOT_TAKEN|JUMP_FORWARD|POP_JUMP_IF_\w+",
    "?": r"LINE|INSTRUCTION|ENTER_EXECUTOR|EXTENDED_ARG",
}


def action(opcode: int) -> str:
    specialized = {number: name for name, number in vars(dis)["_all_opmap"].items()}.get(opcode, "")
    family = vars(dis)["deoptmap"].get(specialized, specialized).replace("INSTRUMENTED_", "")
    return next((letter for letter, names in ACTIONS.items() if re.fullmatch(names, family)), ".")


print("".join(map(action, range(256))))
