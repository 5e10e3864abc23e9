"""One timer serves all who sleep until a time of day."""

import asyncio

from flowctl.operators import alarms


def test_sleepers_wake_in_order_after_the_clock_jumps_and_share_one_timer(monkeypatch):
    clock, woken = [0], []
    monkeypatch.setattr(alarms, "_now", lambda: clock[0])
    monkeypatch.setattr(alarms, "_LONGEST_SLEEP", 0.01)

    async def sleep(moment):
        await alarms.sleep_until(moment)
        woken.append(moment)

    async def main():
        loop = asyncio.get_running_loop()
        tasks = {n: asyncio.create_task(sleep(n)) for n in (9000, 5000, -1, 7000, 6000, 8000)}
        await tasks[-1]
        assert len([timer for timer in loop._scheduled if not timer.cancelled()]) == 1
        tasks[5000].cancel()
        clock[0] = 7000
        await tasks[7000]
        assert woken == [-1, 6000, 7000]
        for task in tasks.values():
            task.cancel()
        await asyncio.wait(tasks.values())
        assert not alarms._of_loop[loop]._heap

    asyncio.run(main())
