// Serves one debugger, in the GDB remote protocol's all-stop mode. session.cpp holds the table of
// packets, moves.cpp those that move, queries.cpp those that ask, monitor.cpp our own commands, and
// findings.cpp what our scripts for gdb ask.
#pragma once

#include <chrono>
#include <csignal>

#include "frontend/debug/core/debugger.h"
#include "frontend/debug/core/recording.h"
#include "frontend/debug/gdb/connection.h"
#include "frontend/debug/gdb/files.h"
#include "frontend/debug/gdb/points.h"
#include "frontend/debug/gdb/register_file.h"

namespace skidless::debug {

// What only a gdb that we have started ourselves offers.
struct OwnGdb {
  // A file that gdb runs as a script after each `monitor`, `print` and `call`. The protocol has no other
  // way to tell it that what it knows is out of date.
  int script = -1;
  // Set by Ctrl-C, which gdb does not pass on during a monitor command.
  volatile std::sig_atomic_t* interrupt = nullptr;
  // It has no sysroot, and so finds its auto-load scripts. We name the trace's copy of a file that has
  // changed.
  bool reads_files_itself = false;
};

class Session final : ReplayObserver {
 public:
  // `arrival` is how the timeline came to where it stands.
  Session(Timeline& timeline, const Arrival& arrival, const Recording& recording, Connection connection,
          OwnGdb own_gdb);

  // Returns when the debugger has gone.
  void serve();

 private:
  using Reply = std::string;

  Reply answer(std::string_view packet);
  static Reply malformed() { return Reply(kMalformedReply); }
  static Reply failed() { return Reply(kFailedReply); }
  std::string thread_id(uint32_t tid) const;
  void say(std::string_view text);
  void set_script(std::string_view text) const;

  bool lets_go_on(trace::Position position, double fraction) override;
  void print(std::string_view bytes) override {
    if (!is_querying_) say(bytes);
  }

  Reply negotiate(Arguments arguments);
  Reply select_thread(Arguments arguments);
  Reply leave(Arguments arguments);
  Reply detach(Arguments arguments);

  Reply report_stop(Arguments arguments);
  Reply resume_threads(Arguments arguments);
  Reply resume_plainly(std::string_view packet);
  Reply restart(Arguments arguments);
  Reply pass_signals(Arguments arguments);
  Reply catch_syscalls(Arguments arguments);
  Reply perform(Move move);
  Reply announce(Arrival arrival, const Move& move);
  std::string stop_reply(const Arrival& arrival);

  const RegisterFile* register_file();
  Result<replay_rpc::Registers> selected_registers();
  Reply read_registers(size_t first, size_t end);
  Reply write_registers(size_t first, const std::string& bytes);
  Reply read_all_registers(Arguments arguments);
  Reply write_all_registers(Arguments arguments);
  Reply read_one_register(Arguments arguments);
  Reply write_one_register(Arguments arguments);
  Reply read_memory(Arguments arguments);
  Reply write_memory(Arguments arguments, bool is_binary);
  Reply allocate_memory(Arguments arguments);
  std::string file_name(const std::string& path, const std::optional<trace::FileHash>& hash) const;
  std::string program_name(const replay_rpc::Layout& layout);
  Reply transfer(Arguments arguments);
  std::optional<std::string> object_named(std::string_view name);
  Reply list_threads(Arguments arguments);
  Reply check_thread(Arguments arguments);
  Reply take_symbol(Arguments arguments);
  Reply find_thread_local(Arguments arguments);
  Reply locate_linker(Arguments arguments);
  Reply describe_region(Arguments arguments);

  Reply monitor(Arguments arguments);
  void monitor_goto(Arguments words);
  void note_jump();
  void monitor_find(Arguments words);
  Result<Findings> find(std::string_view kind, size_t limit, Arguments words);
  Result<> say_output_of_all(const std::string& text, size_t limit);
  void say_findings(const Findings& findings, uint32_t pid);

  const Recording& recording_;
  Debugger debugger_;
  Target& target_ = debugger_.target();
  Connection connection_;
  OwnGdb own_gdb_;
  Files files_;
  PointList points_;
  std::optional<RegisterFile> register_file_;

  // What the debugger has told us.
  bool names_processes_ = false;
  bool lacks_xml_ = false;
  bool knows_exec_ = false;
  bool knows_forks_ = false;
  bool knows_no_resumed_ = false;
  bool is_extended_ = false;
  bool has_left_ = false;
  bool is_lldb_ = false;
  // A script moves about, so the user is shown no output and no signals.
  bool is_querying_ = false;
  std::vector<uint32_t> caught_syscalls_;
  uint64_t passed_signals_ = 0;
  GuestAddr module_id_field_;
  uint32_t selected_tid_ = 0;  // for registers
  uint32_t resumed_tid_ = 0;   // 0 for all

  size_t known_span_;
  // The debugger has been told of it, and has yet to let go of it or of its parent.
  uint32_t new_child_ = 0;
  // `monitor goto` has moved the timeline behind the debugger's back.
  bool has_jumped_ = false;
  // The next move only tells the debugger where that is.
  bool answers_in_place_ = false;
  std::chrono::steady_clock::time_point next_progress_;
};

}  // namespace skidless::debug
