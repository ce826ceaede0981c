#include "frontend/debug/gdb/register_file.h"

#include <fmt/core.h>

#include <cstring>

namespace skidless::debug {
namespace {

constexpr uint64_t kX87 = 1;
constexpr uint64_t kSse = 2;
constexpr uint64_t kAvx = 4;
constexpr uint64_t kAvx512 = 0xe0;

// The start of an XSAVE area.
struct Legacy {
  uint16_t control;
  uint16_t status;
  uint16_t is_full;  // a bit for each x87 register
  uint16_t opcode;
  uint64_t instruction;
  uint64_t operand;
  uint32_t mxcsr;
  uint32_t mxcsr_mask;
  std::array<std::array<uint64_t, 2>, 8> st;
  std::array<char, 256> xmm;
  std::array<char, 96> unused;
  uint64_t in_use;
};

// Every register at a fixed offset.
struct Flat {
  std::array<uint64_t, replay_rpc::GeneralCount> general;
  uint64_t fs_base;
  uint64_t gs_base;
  std::array<uint32_t, 6> segments{0x33, 0x2b};
  int64_t call_number = -1;
  uint64_t zero;
  uint16_t tags;
  Legacy legacy;
  std::array<char, 256> ymm_high;
  std::array<char, 64> masks;
  std::array<char, 512> zmm_high;
  std::array<char, 1024> zmm16;

  // As a trace packs them, with the bit that says that each is in use.
  auto components() {
    using Component = std::pair<uint64_t, std::span<char>>;
    return std::array<Component, 4>{{{kAvx, ymm_high}, {1 << 5, masks}, {1 << 6, zmm_high}, {1 << 7, zmm16}}};
  }
};

constexpr size_t kLegacy = offsetof(Flat, legacy);
constexpr size_t kZero = offsetof(Flat, zero);

// Two bits for each physical register: valid, zero, special or empty.
uint16_t tag_word(const Legacy& legacy) {
  constexpr uint64_t kExponent = 0x7fff;
  unsigned word = 0;
  for (unsigned physical = 0; physical < 8; physical++) {
    const auto [fraction, rest] = legacy.st[(physical - (legacy.status >> 11)) & 7];
    const uint64_t exponent = rest & kExponent;
    unsigned tag = exponent == 0 || exponent == kExponent || fraction >> 63 == 0 ? 2 : 0;
    if (exponent == 0 && fraction == 0) tag = 1;
    word |= ((legacy.is_full >> physical & 1) != 0 ? tag : 3) << 2 * physical;
  }
  return static_cast<uint16_t>(word);
}

Flat flattened(const replay_rpc::Registers& registers) {
  Flat flat{registers.general, registers.fs_base, registers.gs_base};
  std::string_view packed = registers.vectors;
  packed.remove_prefix(packed.copy(reinterpret_cast<char*>(&flat.legacy), sizeof flat.legacy));
  Legacy& legacy = flat.legacy;
  for (const auto& [bit, bytes] : flat.components()) {
    if ((legacy.in_use & bit) != 0) packed.remove_prefix(packed.copy(bytes.data(), bytes.size()));
  }
  if ((legacy.in_use & kSse) == 0) legacy.xmm = {};
  if ((legacy.in_use & kX87) == 0) {
    legacy.control = 0x37f;
    legacy.status = legacy.is_full = 0;
    legacy.st = {};
  }
  flat.tags = tag_word(legacy);
  return flat;
}

replay_rpc::Registers packed(Flat flat) {
  Legacy& legacy = flat.legacy;
  legacy.is_full = 0;
  for (unsigned i = 0; i < 8; i++) legacy.is_full |= (flat.tags >> 2 * i & 3) != 3 ? 1U << i : 0;
  legacy.in_use = kX87 | kSse;
  std::string later;
  for (const auto& [bit, bytes] : flat.components()) {
    const std::string_view text(bytes.data(), bytes.size());
    if (text.find_first_not_of('\0') == std::string_view::npos) continue;
    legacy.in_use |= bit;
    later += text;
  }
  return {flat.general, flat.fs_base, flat.gs_base,
          std::string(reinterpret_cast<char*>(&legacy), sizeof legacy) + later};
}

std::string flags_type(std::string_view id, std::initializer_list<std::string_view> names) {
  std::string xml = fmt::format(R"(<flags id="{}" size="4">)", id);
  int bit = 0;
  for (const std::string_view name : names) {
    if (!name.empty()) xml += fmt::format(R"(<field name="{0}" start="{1}" end="{1}"/>)", name, bit);
    bit++;
  }
  return xml + "</flags>";
}

std::string vector_type() {
  struct Lane {
    std::string_view field;
    std::string_view type;
    int count;
  };
  constexpr std::array<Lane, 6> kLanes{{{"v4_float", "ieee_single", 4},
                                        {"v2_double", "ieee_double", 2},
                                        {"v16_int8", "int8", 16},
                                        {"v8_int16", "int16", 8},
                                        {"v4_int32", "int32", 4},
                                        {"v2_int64", "int64", 2}}};
  std::string vectors;
  std::string fields;
  for (const auto& [field, type, count] : kLanes) {
    vectors += fmt::format(R"(<vector id="{}" type="{}" count="{}"/>)", field, type, count);
    fields += fmt::format(R"(<field name="{0}" type="{0}"/>)", field);
  }
  return vectors + R"(<union id="vec128">)" + fields + R"(<field name="uint128" type="uint128"/></union>)";
}

std::string types_of(std::string_view feature) {
  if (feature == "core") {
    return flags_type("i386_eflags", {"CF", "", "PF", "",   "AF", "",   "ZF", "SF", "TF",  "IF",  "DF",
                                      "OF", "", "",   "NT", "",   "RF", "VM", "AC", "VIF", "VIP", "ID"});
  }
  if (feature == "sse") {
    return vector_type() + flags_type("i386_mxcsr", {"IE", "DE", "ZE", "OE", "UE", "PE", "DAZ", "IM", "DM",
                                                     "ZM", "OM", "UM", "PM", "", "", "FZ"});
  }
  return feature == "avx512" ? vector_type() + R"(<vector id="v2ui128" type="uint128" count="2"/>)" : "";
}

}  // namespace

void RegisterFile::add(std::string name, size_t size, std::string_view type, size_t offset, size_t stored) {
  registers_.push_back({feature_, std::move(name), size, type, group_, offset, stored != 0 ? stored : size});
}

void RegisterFile::add_core() {
  feature_ = "core";
  group_ = "general";
  const auto next_general = [this] { return sizeof(uint64_t) * count(); };
  for (const char* name : {"rax", "rbx", "rcx", "rdx", "rsi", "rdi"}) add(name, 8, "int64", next_general());
  for (const char* name : {"rbp", "rsp"}) add(name, 8, "data_ptr", next_general());
  while (count() < replay_rpc::Rip) add(fmt::format("r{}", count()), 8, "int64", next_general());
  add("rip", 8, "code_ptr", next_general());
  add("eflags", 4, "i386_eflags", next_general());
  for (const char* name : {"cs", "ss", "ds", "es", "fs", "gs"})
    add(name, 4, "int32", offsetof(Flat, segments) + 4 * (count() - replay_rpc::GeneralCount));

  group_ = "float";
  for (size_t i = 0; i < 8; i++)
    add(fmt::format("st{}", i), 10, "i387_ext", kLegacy + offsetof(Legacy, st) + 16 * i);
  add("fctrl", 4, "int", kLegacy + offsetof(Legacy, control), 2);
  add("fstat", 4, "int", kLegacy + offsetof(Legacy, status), 2);
  add("ftag", 4, "int", offsetof(Flat, tags), 2);
  // The CPU's would tell of translated code.
  for (const char* name : {"fiseg", "fioff", "foseg", "fooff", "fop"}) add(name, 4, "int", kZero);
}

void RegisterFile::add_vectors(uint64_t components) {
  group_ = "vector";
  if ((components & kAvx) == 0) return;
  feature_ = "avx";
  for (size_t i = 0; i < 16; i++)
    add(fmt::format("ymm{}h", i), 16, "uint128", offsetof(Flat, ymm_high) + 16 * i);
  if ((components & kAvx512) != kAvx512) return;
  feature_ = "avx512";
  const auto zmm = [](size_t number) { return offsetof(Flat, zmm16) + 64 * (number - 16); };
  for (size_t i = 16; i < 32; i++) add(fmt::format("xmm{}", i), 16, "vec128", zmm(i));
  for (size_t i = 16; i < 32; i++) add(fmt::format("ymm{}h", i), 16, "uint128", zmm(i) + 16);
  for (size_t i = 0; i < 8; i++) add(fmt::format("k{}", i), 8, "uint64", offsetof(Flat, masks) + 8 * i);
  for (size_t i = 0; i < 32; i++)
    add(fmt::format("zmm{}h", i), 32, "v2ui128", i < 16 ? offsetof(Flat, zmm_high) + 32 * i : zmm(i) + 32);
}

RegisterFile::RegisterFile(uint64_t components) {
  add_core();
  feature_ = "sse";
  group_ = "vector";
  for (size_t i = 0; i < 16; i++)
    add(fmt::format("xmm{}", i), 16, "vec128", kLegacy + offsetof(Legacy, xmm) + 16 * i);
  add("mxcsr", 4, "i386_mxcsr", kLegacy + offsetof(Legacy, mxcsr));
  feature_ = "linux";
  group_ = "system";
  add("orig_rax", 8, "int", offsetof(Flat, call_number));
  feature_ = "segments";
  add("fs_base", 8, "int", offsetof(Flat, fs_base));
  add("gs_base", 8, "int", offsetof(Flat, gs_base));
  add_vectors(components);
}

std::string RegisterFile::description() const {
  std::string xml = R"(<?xml version="1.0"?><target version="1.0"><architecture>i386:x86-64</architecture>)"
                    "<osabi>GNU/Linux</osabi>";
  for (size_t i = 0; i < count(); i++) {
    const Register& each = registers_[i];
    if (i == 0 || registers_[i - 1].feature != each.feature)
      xml += fmt::format(R"(<feature name="org.gnu.gdb.i386.{}">{})", each.feature, types_of(each.feature));
    xml += fmt::format(R"(<reg name="{}" bitsize="{}" type="{}" regnum="{}" group="{}"/>)", each.name,
                       8 * each.size, each.type, i, each.group);
    if (i + 1 == count() || registers_[i + 1].feature != each.feature) xml += "</feature>";
  }
  return xml + "</target>";
}

std::string RegisterFile::read(const replay_rpc::Registers& from, size_t first, size_t end) const {
  const Flat flat = flattened(from);
  std::string bytes;
  for (const Register& each : std::span(registers_).subspan(first, end - first)) {
    bytes.append(reinterpret_cast<const char*>(&flat) + each.offset, each.stored);
    bytes.append(each.size - each.stored, '\0');
  }
  return bytes;
}

void RegisterFile::write(replay_rpc::Registers& to, size_t first, std::string_view bytes) const {
  Flat flat = flattened(to);
  for (size_t i = first; i < count() && bytes.size() >= size_of(i); bytes.remove_prefix(size_of(i++)))
    bytes.copy(reinterpret_cast<char*>(&flat) + registers_[i].offset, registers_[i].stored);
  to = packed(flat);
}

}  // namespace skidless::debug
