"""Never repeats itself: each millisecond, a new thread runs a function of a new name, 50 calls deep."""

from __future__ import annotations

import itertools
import threading
from typing import Any

SOURCE = "import time\ndef job_{0}(depth=50): job_{0}(depth - 1) if depth else time.sleep(0.001)"

print(flush=True)
for number in itertools.count():
    names: dict[str, Any] = {}
    exec(SOURCE.format(number), names)
    thread = threading.Thread(target=names[f"job_{number}"])
    thread.start()
    thread.join()
