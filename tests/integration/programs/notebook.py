"""Runs the cells that stdin gives as JSON in a real Jupyter kernel, and prints the outputs of each."""

import json
import sys

import nbclient
import nbformat

notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(text) for text in json.load(sys.stdin)])
nbclient.NotebookClient(notebook, allow_errors=True, timeout=120).execute()
print(json.dumps([cell.outputs for cell in notebook.cells]))
