"""The magic `%%pystack` of IPython and Jupyter.

The program begins a stack after the last frame of this file, which it knows by its name.
"""

from __future__ import annotations

import ast
import os
import shlex
from importlib import import_module
from types import CodeType
from typing import Any

from ._program import Error
from ._recording import Recording

HELP = """Profiles the cell with pystack-sample, and shows the report.

    %%pystack [FLAGS]

The flags are those of `pystack-sample record`, such as `--native`, `--mode cpu` or `-o step.html`.
"""


def compile_cell(shell: Any, cell: str) -> tuple[CodeType, CodeType | None]:
    """Its statements, and its last expression if it ends in one."""
    # The first line is the magic's, so that the numbers are those that the notebook shows.
    source = "\n" * (1 + len(cell) - len(cell.lstrip("\n"))) + shell.transform_cell(cell)
    name = shell.compile.cache(source, shell.execution_count)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=name))
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    return shell.compile(tree, name, "exec"), last and shell.compile(ast.Expression(last), name, "eval")


def run_cell(shell: Any, line: str, cell: str) -> object:
    statements, expression = compile_cell(shell, cell)
    usage_error = import_module("IPython.core.error").UsageError
    try:
        flags = [os.path.expanduser(word) for word in shlex.split(line, posix=os.name != "nt")]
        recording = Recording([], flags)
    except ValueError as error:
        raise usage_error(str(error)) from None
    if {"-h", "--help"} & set(flags):
        raise usage_error(HELP)
    try:
        with recording:
            exec(statements, shell.user_global_ns, shell.user_ns)
            value = expression and eval(expression, shell.user_global_ns, shell.user_ns)
            return None if cell.rstrip().endswith(";") else value
    except Error as error:
        if recording.html is not None:  # The cell itself has raised it.
            raise
        raise usage_error(str(error)) from None
    finally:
        if recording.html is not None or recording.summary:
            import_module("IPython.display").display(recording)


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext pystack_sample`."""

    def pystack(line: str, cell: str) -> object:
        return run_cell(shell, line, cell)

    pystack.__doc__ = HELP
    shell.register_magic_function(pystack, "cell")
