"""Profiles a block of code, or dumps a process, with the program pystack-sample.

The program samples from another process, so nothing runs in this one while it records.

    with pystack_sample.profile("step.html") as run:
        train_step()
    print(run.summary)

In IPython or Jupyter, `%load_ext pystack_sample` adds the magic `%%pystack`.
"""

from ._dump import dump
from ._magic import load_ipython_extension
from ._program import Error
from ._recording import Recording, profile

__all__ = ["Error", "Recording", "dump", "load_ipython_extension", "profile"]
