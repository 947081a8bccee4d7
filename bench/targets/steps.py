"""An event loop with 300 tasks, whose steps last about two microseconds. `asyncio.sleep` has several callers."""

import asyncio


async def add(count: int) -> int:
    return sum(range(count))


async def load(count: int) -> list[int]:
    return [await add(count), await add(5)]


async def render(numbers: list[int]) -> str:
    return ",".join(map(str, numbers))


async def handle(count: int) -> None:
    await render(await load(count))
    await asyncio.sleep(0)


async def client(count: int) -> None:
    while True:
        await handle(count)


async def main() -> None:
    print("ready", flush=True)
    clients = [asyncio.create_task(client(20 + number % 30)) for number in range(300)]
    while clients:
        await asyncio.sleep(0)


asyncio.run(main())
