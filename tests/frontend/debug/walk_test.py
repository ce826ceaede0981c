"""Holds every kind of move to a replay that only goes forwards. SEED in the environment tries other walks."""

import os
import random
import unittest

from client import RIP, RSP, Client, order_of
from support import SKIDLESS, Case, Recording, build, record

SEED = int(os.environ.get("SEED", "1"))
SIGVTALRM = "1a"


class WalkTest(Case):
    def connect(self, recording: Recording, *options: str) -> Client:
        return Client(self.start(SKIDLESS, "serve", recording.path, *options))

    def state_of(self, client: Client, data: int) -> dict[str, str]:
        heap = int.from_bytes(client.memory(data + 48, 8), "little")
        state = {"data": client.ask(f"m{data:x},38"), "heap": client.ask(f"m{heap:x},1000")}
        for thread in client.threads():
            client.ask("Hg" + thread)
            state["registers of " + thread] = client.ask("g")
            state["stack of " + thread] = client.ask(f"m{client.register(RSP) - 128:x},400")
        return state

    def test_any_walk_reaches_the_state_of_a_straight_replay(self) -> None:
        recording = record(build("busy"), "20")
        data, *code = recording.numbers()
        points = [f"0,{address:x},1" for address in code] + [f"2,{data + 8 * word:x},8" for word in range(5)]
        points += [f"3,{data + 8:x},8", f"4,{data:x},10"]
        for budget in ("2G", "24M"):
            chance = random.Random(f"{SEED} {budget}")
            client = self.connect(recording, "--checkpoint-memory", budget)
            client.ask("QPassSignals:" + SIGVTALRM)
            seen: list[tuple[str, dict[str, str]]] = []
            client.ask(f"Z{points[0]}")
            client.ask("c")
            client.ask(f"z{points[0]}")
            for _ in range(80):
                chosen = chance.sample(points, chance.randrange(3))
                move = chance.choice(["c", "c", "bc", "s", "bs", "bs", "goto"])
                before = order_of(client.when())
                for point in chosen:
                    self.assertEqual(client.ask("Z" + point), "OK")
                client.ask("Hg" + chance.choice(client.threads()))
                if move == "goto":
                    client.monitor("goto " + chance.choice(seen)[0] if seen else "goto end")
                for _ in range(0 if move == "goto" else chance.choice([1, 1, 4])):
                    self.assertRegex(client.ask(move), "^T(05|1a)")
                for point in chosen:
                    client.ask("z" + point)
                seen.append((client.when(), self.state_of(client, data)))
                if move != "goto":
                    after = order_of(seen[-1][0])
                    self.assertTrue(after <= before if move[0] == "b" else after >= before)

            self.assertGreater(len({position for position, _ in seen}), 15)
            straight = self.connect(recording, "--checkpoint-memory", "0")
            for position, state in sorted(seen, key=lambda each: order_of(each[0])):
                straight.monitor("goto " + position)
                self.assertEqual(straight.when(), position)
                self.assertEqual(self.state_of(straight, data), state, f"at {position}")

    def hits(self, client: Client, move: str) -> list[str]:
        positions = []
        while "replaylog" not in client.ask(move):
            positions.append(client.when())
        return positions

    def test_both_directions_stop_at_the_same_breakpoints_and_signals(self) -> None:
        recording = record(build("busy"), "12")
        client = self.connect(recording)
        client.ask(f"Z0,{recording.numbers()[1]:x},1")
        both_ways = self.hits(client, "c"), self.hits(client, "bc")[::-1]
        self.assertEqual(*both_ways)
        client.ask("QPassSignals:" + SIGVTALRM)
        self.assertEqual(len(self.hits(client, "c")), 3 * 12)

    def test_points_are_hit_where_single_steps_say(self) -> None:
        recording = record(build("stores"))
        area, begin, end = recording.numbers()
        client = self.connect(recording)
        client.ask(f"Z0,{begin:x},1")
        client.ask("c")
        client.ask(f"z0,{begin:x},1")
        steps = [(client.when(), begin, client.memory(area, 512))]
        while steps[-1][1] != end:
            client.ask("s")
            steps.append((client.when(), client.register(RIP), client.memory(area, 512)))
        client.ask(f"Z2,{area:x},200")
        for step, later in zip(steps[-2:-200:-1], steps[::-1]):
            self.assertEqual("watch:" in client.ask("bs"), step[2] != later[2])
            self.assertEqual((client.when(), client.register(RIP), client.memory(area, 512)), step)
        client.ask(f"z2,{area:x},200")

        changing = [at for at in range(512) if len({memory[at] for _, _, memory in steps}) > 1]
        chance = random.Random(SEED)
        for count in [1] * 20 + [3, 12]:
            ranges = [(chance.choice(changing) + chance.choice([-1, 0, 0, 1]), chance.choice([1, 1, 2, 9]))
                      for _ in range(count)]
            address = chance.choice(steps[1:-1])[1]
            points = [f"2,{area + start:x},{size:x}" for start, size in ranges] + [f"0,{address:x},1"]
            changes = [(old[0], new[0]) for old, new in zip(steps, steps[1:])
                       if any(old[2][start:start + size] != new[2][start:start + size] for start, size in ranges)]
            breaks = {position for position, pc, _ in steps if pc == address}
            client.monitor("goto " + steps[0][0])
            for point in points:
                client.ask("Z" + point)
            self.assertEqual(self.hits(client, "c"), sorted(breaks | {new for _, new in changes}, key=order_of), points)
            if count > 1 or chance.random() < 0.2:
                expected = sorted(breaks | {old for old, _ in changes}, key=order_of, reverse=True)
                self.assertEqual(self.hits(client, "bc"), expected, points)
            for point in points:
                client.ask("z" + point)


if __name__ == "__main__":
    unittest.main()
