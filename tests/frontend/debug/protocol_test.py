"""Sends the server what no debugger should. SEED in the environment tries other bytes."""

import os
import random
import re
import unittest

from client import RIP, Client, framed
from support import SKIDLESS, Case, build, record, record_tour

SEED = int(os.environ.get("SEED", "1"))


class ProtocolTest(Case):
    def connect(self, acknowledges: bool = False) -> Client:
        return Client(self.start(SKIDLESS, "serve", record_tour().path), acknowledges)

    def test_malformed_packets_get_an_error(self) -> None:
        client = self.connect()
        for packet in ["m", "m12", "mzz,4", "m0,4", "m1,ffffffffffffffff", "m10000000000000000,1", "M0,4:12",
                       "X0,1:}", "Mffffffffffffffff,2:0000", "G12", "Gz", "g1", "p", "pffffffffffffffff", "P0=12",
                       "M0,1:zz", "P0", "Pffff=00",
                       "Z", "Z0,", "Z2,10,0", "Z2,ffffffffffffffff,8", "Z0,1,1;X5,00", "z1,x,1", "Hx1", "Hg",
                       "Hgp1.", "T", "T1", "vCont;", "vCont;x", "vCont;c:zz", "czz", "C", "qRcmd,1", "qRcmd,zz",
                       "qXfer:features:read:target.xml:z", "qXfer:nothing:read::0,1", "QPassSignals:z", "qGetTLSAddr:",
                       "qGetTLSAddr:1,0,0", "qSymbol:z", "qMemoryRegionInfo:", "m" + "0" * 300_000]:
            self.assertRegex(client.ask(packet), r"^E\w\w$", packet[:80])
        for packet in ["", "vMustReplyEmpty", "qNothing", "Z9,0,1", "\x80\xff"]:
            self.assertEqual(client.ask(packet), "")
        client.write(b"$g#00")
        self.assertEqual(client.reply(), "E16")
        self.assertEqual(client.when(), "0:0")

    def test_a_damaged_packet_is_asked_for_again(self) -> None:
        client = self.connect(acknowledges=True)
        client.write(b"$qC#00")
        self.assertEqual(client.next_byte(), b"-")
        client.write(framed(b"qC"))
        self.assertEqual(client.next_byte(), b"+")
        answer = client.reply()
        client.write(b"-")
        self.assertEqual(client.reply(), answer)

    def test_only_the_files_of_the_trace_can_be_read(self) -> None:
        client = self.connect()

        def open_file(path: str, flags: int = 0) -> str:
            return client.ask(f"vFile:open:{path.encode().hex()},{flags:x},0")

        number = open_file(build("tour"))[1:]
        self.assertEqual(client.ask(f"vFile:pread:{number},4,0"), "F4;\x7fELF")
        self.assertEqual(open_file(build("tour"), os.O_RDWR), "F-1,1e")
        for path in [__file__, f"{build('tour')}/../tour", record_tour().path + "/trace.json", ""]:
            self.assertEqual(open_file(path), "F-1,2")
        for other in range(3):
            self.assertEqual(client.ask(f"vFile:pread:{other},4,0"), "F-1,9")

    def test_a_move_can_be_interrupted_both_ways(self) -> None:
        for start, move in (("start", b"c"), ("end", b"bc"), ("start", b"qRcmd," + b"goto end".hex().encode())):
            client = Client(self.start(SKIDLESS, "serve", record(build("busy"), "60").path))
            client.ask("QPassSignals:1a")
            client.monitor("goto " + start)
            client.write(framed(move) + b"\x03")
            self.assertRegex(client.reply() + client.printed, "(?s)^T02|interrupted")
            self.assertRegex(client.ask("bs"), "^T05")

    def test_fuzzed_packets_each_get_a_reply(self) -> None:
        client = self.connect()
        pc, thread = client.register(RIP), client.threads()[0]
        samples = [
            f"m{pc:x},10", f"M{pc:x},2:9090", f"X{pc:x},2:}}]a", "g", "G" + client.ask("g"), "p10",
            "P3=0100000000000000", f"Z4,{pc:x},8", "?", "qC",
            "P39=ffffffff", f"Z0,{pc + 3:x},1;X9,2600071a2200132127", f"z0,{pc + 3:x},1", f"Z2,{pc:x},8",
            f"Hg{thread}", f"Hcp1.{thread}", f"T{thread}", f"vCont;s:{thread};c", "vCont;S05", "s", "bs", "bc",
            "qSupported:multiprocess+;exec-events+", "qXfer:libraries-svr4:read::0,100", "qXfer:auxv:read::8,10",
            "qXfer:threads:read::0,fff", "QPassSignals:e;10;", f"qGetTLSAddr:{thread},0,{pc:x}", "qSymbol:12:6162",
            f"qMemoryRegionInfo:{pc:x}", f"vFile:open:{build('tour').encode().hex()},0,0", "vFile:pread:9,10,0",
            "vFile:fstat:9", "vFile:close:9", "qRcmd," + b"goto 0:3+5".hex(), "qRcmd," + b"when".hex(), "vRun;"]
        pieces = ["", "0", "f", "-1", "f" * 16, "8" + "0" * 15, ",", ":", ";", ".", "p", "}", "*", "\0", "\xff"]
        chance = random.Random(SEED)
        for _ in range(2500):
            packet = chance.choice(samples)
            for _ in range(chance.randrange(3)):
                start = chance.randrange(len(packet) + 1)
                piece = chance.choice([*pieces, chance.choice(samples)[:9], f"{chance.getrandbits(8):02x}"])
                packet = packet[:start] + piece + packet[start + chance.choice([0, 1, 2, 99]):]
            if not re.match("D|k$|vKill", packet):
                # A move in a copy that has been written to may never end by itself.
                client.write(framed(packet.encode("latin-1")) + b"\x03")
                client.reply()
        client.monitor("goto end")
        self.assertIn("replaylog:end", client.ask("c"))

    def test_fuzzed_bytes_do_not_end_the_server(self) -> None:
        chance = random.Random(SEED)
        noise = b"".join(chance.choice([b"$", b"#", b"-", b"+", b"\x03", b"}", b"00", b"$#00", chance.randbytes(3)])
                         for _ in range(200_000))
        server = self.start(SKIDLESS, "serve", record_tour().path)
        output, errors = server.communicate(noise + b"#00" + framed(b"qAttached"))
        self.assertEqual((server.returncode, errors), (0, b""))
        self.assertTrue(output.endswith(framed(b"0")))


if __name__ == "__main__":
    unittest.main()
