"""A debugger's end of the GDB remote protocol."""

from __future__ import annotations

import re
import subprocess

RSP, RIP = 7, 16


def framed(payload: bytes) -> bytes:
    return b"$%s#%02x" % (payload, sum(payload) % 256)


class Client:
    def __init__(self, server: subprocess.Popen[bytes], acknowledges: bool = False) -> None:
        assert server.stdin and server.stdout
        self.server = server
        self.to_server, self.from_server = server.stdin, server.stdout
        self.printed = ""
        if not acknowledges:
            self.ask("QStartNoAckMode")

    def write(self, data: bytes) -> None:
        self.to_server.write(data)
        self.to_server.flush()

    def next_byte(self) -> bytes:
        byte = self.from_server.read(1)
        if not byte:
            raise EOFError("the server has ended")
        return byte

    def next_packet(self) -> str:
        while self.next_byte() != b"$":
            pass
        payload = b"".join(iter(self.next_byte, b"#"))
        assert framed(payload)[-2:] == self.from_server.read(2)
        return payload.decode("latin-1")

    def reply(self) -> str:
        """What comes before it for the console is added to `printed`."""
        while (packet := self.next_packet()).startswith("O") and packet != "OK":
            self.printed += bytes.fromhex(packet[1:]).decode(errors="replace")
        return packet

    def ask(self, packet: str) -> str:
        self.write(framed(packet.encode("latin-1")))
        return self.reply()

    def monitor(self, command: str) -> str:
        self.printed = ""
        assert self.ask("qRcmd," + command.encode().hex()) == "OK"
        return self.printed

    def when(self) -> str:
        return self.monitor("when").strip()

    def register(self, number: int) -> int:
        return int.from_bytes(bytes.fromhex(self.ask(f"p{number:x}")), "little")

    def memory(self, address: int, size: int) -> bytes:
        return bytes.fromhex(self.ask(f"m{address:x},{size:x}"))

    def threads(self) -> list[str]:
        return self.ask("qfThreadInfo")[1:].split(",")


def order_of(position: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.split("[:+]", position + "+0")[:3])
