"""Takes a core for a random while, leaves it for another, and so on."""

import random
import time

while True:
    end = time.monotonic() + random.uniform(0.02, 0.5)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0.02, 0.8))
