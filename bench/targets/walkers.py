"""A loop over recursive code of the standard library, whose calls mostly last under a microsecond."""

import argparse
import ast
import inspect
import json
import pprint
import textwrap

tree = ast.parse(inspect.getsource(textwrap))
table = {str(size): list(range(size)) for size in range(30)}
print("ready", flush=True)
while True:
    ast.dump(tree)
    ast.NodeTransformer().visit(tree)
    pprint.pformat(table)
    json.dumps(table, indent=1)
    parser = argparse.ArgumentParser()
    for letter in "abcdefg":
        parser.add_argument(f"--{letter}", help="some help " * 9)
    parser.format_help()
