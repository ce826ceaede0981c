#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "common/trace/layout.h"
#include "frontend/debug/core/libraries.h"
#include "frontend/debug/gdb/session.h"

namespace skidless::debug {
namespace {

// Hex digits and escapes take twice the room.
constexpr uint64_t kMaxBytes = kPacketSize / 2;
// Such a gdb knows those up to gs_base.
constexpr size_t kRegistersWithoutXml = 60;
constexpr std::string_view kModuleIdField = "_thread_db_link_map_l_tls_modid";
constexpr std::string_view kStandardOutput = "_IO_2_1_stdout_";

template <typename T>
std::string bytes_of(std::span<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

std::string library_list(const Libraries& libraries) {
  std::string xml = R"(<library-list-svr4 version="1.0")";
  if (libraries.program_link_map.raw != 0)
    xml += fmt::format(R"( main-lm="{:#x}")", libraries.program_link_map.raw);
  xml += ">";
  for (const Library& library : libraries.others) {
    xml += fmt::format(R"(<library name="{}" lm="{:#x}" l_addr="{:#x}" l_ld="{:#x}" lmid="{:#x}"/>)",
                       xml_text(library.path), library.link_map.raw, library.bias, library.dynamic.raw,
                       library.scope.raw);
  }
  return xml + "</library-list-svr4>";
}

std::string signal_info(const replay_rpc::Hit& hit) {
  const siginfo_t info = trace::signal_info(hit.kind == replay_rpc::Hit::Kind::Signal ? hit.signal : SIGTRAP,
                                            hit.signal_arguments);
  return bytes_of(std::span(&info, 1));
}

}  // namespace

const RegisterFile* Session::register_file() {
  if (register_file_) return &*register_file_;
  const auto layout = target_.layout();
  return layout ? &register_file_.emplace(layout->vector_components) : nullptr;
}

// After a jump, the debugger may still be in a thread that does not exist here.
Result<replay_rpc::Registers> Session::selected_registers() {
  return target_.registers(has_jumped_ ? debugger_.living_thread(selected_tid_) : selected_tid_);
}

Session::Reply Session::read_registers(size_t first, size_t end) {
  const RegisterFile* file = register_file();
  const auto registers = selected_registers();
  if (file == nullptr || !registers) return failed();
  return first < file->count() ? to_hex(file->read(*registers, first, std::min(end, file->count())))
                               : malformed();
}

Session::Reply Session::write_registers(size_t first, const std::string& bytes) {
  const RegisterFile* file = register_file();
  auto registers = selected_registers();
  if (file == nullptr || !registers) return failed();
  size_t size = 0;
  for (size_t i = first; i < file->count() && size < bytes.size(); i++) size += file->size_of(i);
  if (size == 0 || size != bytes.size()) return malformed();
  file->write(*registers, first, bytes);
  if (!target_.set_registers(selected_tid_, *registers)) return failed();
  // A call is over once gdb has put the registers back. It may still read what the result points to.
  if (target_.copy_has_run())
    set_script(target_.is_diverted() ? "" : "monitor undo\nmaintenance flush dcache\n");
  return "OK";
}

Session::Reply Session::read_all_registers(Arguments arguments) {
  return arguments.complete() ? read_registers(0, lacks_xml_ ? kRegistersWithoutXml : SIZE_MAX) : malformed();
}

Session::Reply Session::write_all_registers(Arguments arguments) {
  const std::string bytes = arguments.bytes();
  return arguments.complete() ? write_registers(0, bytes) : malformed();
}

Session::Reply Session::read_one_register(Arguments arguments) {
  const uint64_t number = arguments.number();
  return arguments.complete() ? read_registers(number, number + 1) : malformed();
}

Session::Reply Session::write_one_register(Arguments arguments) {
  const uint64_t number = arguments.number();
  arguments.expect("=");
  const std::string bytes = arguments.bytes();
  return arguments.complete() ? write_registers(number, bytes) : malformed();
}

Session::Reply Session::read_memory(Arguments arguments) {
  const GuestAddr address{arguments.number()};
  arguments.expect(",");
  const uint64_t size = arguments.number();
  if (!arguments.complete()) return malformed();
  const std::string bytes = target_.read(address, std::min(size, kMaxBytes));
  return bytes.empty() ? failed() : to_hex(bytes);
}

Session::Reply Session::write_memory(Arguments arguments, bool is_binary) {
  const GuestAddr address{arguments.number()};
  arguments.expect(",");
  const uint64_t size = arguments.number();
  arguments.expect(":");
  const auto bytes = is_binary ? unescaped(arguments.rest()) : from_hex(arguments.rest());
  if (!arguments.valid() || !bytes || bytes->size() != size || address + size < address) return malformed();
  return size == 0 || target_.write(address, *bytes) ? "OK" : failed();
}

Session::Reply Session::allocate_memory(Arguments arguments) {
  const uint64_t size = arguments.number();
  arguments.expect(",");
  const auto address = arguments.valid() ? target_.allocate(size) : Error{};
  return address ? fmt::format("{:x}", address->raw) : failed();
}

std::string Session::file_name(const std::string& path, const std::optional<trace::FileHash>& hash) const {
  if (!own_gdb_.reads_files_itself || !hash || is_unchanged(path, *hash)) return path;
  std::error_code ignored;
  return std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", recording_.directory), ignored) /
         trace::stored_name(*hash);
}

std::string Session::program_name(const replay_rpc::Layout& layout) {
  return file_name(layout.program, find_mapped_file(target_, layout, layout.program));
}

std::optional<std::string> Session::object_named(std::string_view name) {
  if (name == "siginfo") return signal_info(debugger_.last_stop());
  if (name == "threads") {
    const auto threads = target_.threads();
    if (!threads) return std::nullopt;
    std::string xml = "<threads>";
    for (const auto& [tid, thread_name] : *threads)
      xml += fmt::format(R"(<thread id="{}" name="{}"/>)", thread_id(tid), xml_text(thread_name));
    return xml + "</threads>";
  }
  if (const RegisterFile* file = register_file(); name == "features" && file != nullptr)
    return file->description();
  const auto layout = target_.layout();
  if (!layout) return std::nullopt;
  if (name == "auxv") return bytes_of(std::span(layout->auxv));
  if (name == "exec-file") return program_name(*layout);
  if (name != "libraries-svr4") return std::nullopt;
  Libraries libraries = find_libraries(target_, *layout);
  for (Library& library : libraries.others) library.path = file_name(library.path, library.file);
  return library_list(libraries);
}

Session::Reply Session::transfer(Arguments arguments) {
  const std::string_view name = arguments.until(':');
  if (arguments.until(':') != "read") return "";
  arguments.until(':');
  const uint64_t offset = arguments.number();
  arguments.expect(",");
  const uint64_t size = std::min(arguments.number(), kMaxBytes - 1);
  if (!arguments.complete()) return malformed();
  const auto object = object_named(name);
  if (!object) return failed();
  const std::string_view rest = std::string_view(*object).substr(std::min(offset, object->size()));
  return (rest.size() > size ? "m" : "l") + escaped(rest.substr(0, size));
}

Session::Reply Session::list_threads(Arguments /*arguments*/) {
  const auto threads = target_.threads();
  if (!threads) return failed();
  Reply reply;
  for (const replay_rpc::Thread& thread : *threads)
    reply += (reply.empty() ? "m" : ",") + thread_id(thread.tid);
  return reply.empty() ? "l" : reply;
}

Session::Reply Session::check_thread(Arguments arguments) {
  const uint32_t tid = arguments.thread();
  if (!arguments.complete()) return malformed();
  return debugger_.living_thread(tid) == tid ? "OK" : failed();
}

// The debugger offers to look symbols up whenever it has read more of them.
Session::Reply Session::take_symbol(Arguments arguments) {
  if (arguments.rest() == ":") return "qSymbol:" + to_hex(kModuleIdField);
  const GuestAddr value{arguments.rest().starts_with(':') ? 0 : arguments.number()};
  arguments.expect(":");
  const std::string name = arguments.bytes();
  if (!arguments.complete()) return malformed();
  if (name == kStandardOutput) target_.set_standard_output(value);
  if (name != kModuleIdField) return "OK";
  module_id_field_ = value;
  return "qSymbol:" + to_hex(kStandardOutput);
}

Session::Reply Session::find_thread_local(Arguments arguments) {
  const uint32_t tid = arguments.thread();
  arguments.expect(",");
  const uint64_t offset = arguments.number();
  arguments.expect(",");
  const GuestAddr link_map{arguments.number()};
  if (!arguments.complete()) return malformed();
  const auto block = find_thread_block(target_, tid, link_map, module_id_field_);
  return block ? fmt::format("{:x}", block->raw + offset) : failed();
}

Session::Reply Session::locate_linker(Arguments /*arguments*/) {
  const auto layout = target_.layout();
  const GuestAddr pointer = layout ? find_linker_pointer(target_, *layout) : GuestAddr{};
  return pointer.raw != 0 ? fmt::format("{:x}", pointer.raw) : failed();
}

Session::Reply Session::describe_region(Arguments arguments) {
  const GuestAddr address{arguments.number()};
  if (!arguments.complete()) return malformed();
  const auto layout = target_.layout();
  if (!layout) return failed();
  const auto area =
      std::ranges::find_if(layout->areas, [&](const auto& each) { return address < each.range.end; });
  const GuestAddr next = area != layout->areas.end() ? area->range.start : GuestAddr{UINT64_MAX};
  if (area == layout->areas.end() || address < next)
    return fmt::format("start:{:x};size:{:x};", address.raw, next - address);
  const auto letter = [&](int bit, const char* set) { return (area->protection & bit) != 0 ? set : ""; };
  return fmt::format("start:{:x};size:{:x};permissions:{}{}{};name:{};", next.raw, area->range.size(),
                     letter(PROT_READ, "r"), letter(PROT_WRITE, "w"), letter(PROT_EXEC, "x"),
                     to_hex(area->path));
}

}  // namespace skidless::debug
