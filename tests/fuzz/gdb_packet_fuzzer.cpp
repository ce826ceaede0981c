#include "frontend/debug/gdb/framing.h"
#include "frontend/debug/gdb/points.h"
#include "fuzzer.h"

namespace skidless::fuzz {

using namespace debug;  // NOLINT(google-build-using-namespace)

std::vector<std::string> seeds() {
  return {"Z0,401000,1;X3,220027", "z2,7ffe0000,8", "Z4,1000,4",
          "Z1,5,1" + framed("Hgp1f.20") + "\x03-" + framed("X1000,2:}]a")};
}

// The input is taken both as bytes on the wire and as the payload of one packet.
bool try_input(std::string_view input) {
  Deframer wire;
  for (const char byte : input) {
    if (const auto packet = wire.take(byte))
      require(packet->payload.size() <= kPacketSize, "no packet is too long");
  }
  std::optional<Input> received;
  Deframer deframer;
  for (const char byte : framed(escaped(input))) received = deframer.take(byte);
  require(received && unescaped(received->payload) == input, "binary data comes through a packet whole");
  require(from_hex(to_hex(input)) == input, "hex digits give the bytes back");
  std::ignore = unescaped(input);
  std::ignore = from_hex(input);
  Arguments(input.substr(std::min(input.find('p'), input.size()))).thread();

  PointList points;
  Arguments arguments(input.substr(0, input.find('$')));
  const bool inserts = arguments.skip("Z");
  if (!inserts && !arguments.skip("z")) return false;
  const bool is_accepted = (inserts ? points.insert(arguments) : points.remove(arguments)) == "OK";
  require(points.breakpoints().size() + points.watchpoints().size() == (inserts && is_accepted ? 1 : 0),
          "a point is set if the reply says so");
  return is_accepted;
}

}  // namespace skidless::fuzz
