"""The program in the picture of the dump: two threads take two locks in opposite orders."""

import threading

stock = threading.Lock()
ledger = threading.Lock()
both_hold_one = threading.Barrier(2, action=lambda: print("stuck", flush=True))


def buy() -> None:
    with stock:
        both_hold_one.wait()
        with ledger:
            pass


def refund() -> None:
    with ledger:
        both_hold_one.wait()
        with stock:
            pass


workers = [threading.Thread(target=job, name=job.__name__) for job in (buy, refund)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
