// `record --keep-last`. Whichever process finds that an epoch is over begins the next, and deletes all but
// the one before. Each process takes a snapshot when it first runs in an epoch. See common/trace/window.h.
#pragma once

#include "runtime/tools/record/recording.h"

namespace skidless::record {

// Between two stretches of the guest's code, once the views are up to date.
void follow_epochs(Recording& recording, Context& context);

// A stored file goes when no epoch in the window has had it mapped. None goes while this lives.
class FileUses : NonCopyable {
 public:
  FileUses(RunState& run, const sync::Self& self) : run_(run) {
    if (run.session.keep_last) lock_.emplace(run.epoch_lock, self);
  }

  void note(FileId object, const trace::FileHash& stored);

 private:
  RunState& run_;
  std::optional<sync::RobustLockGuard> lock_;
};

}  // namespace skidless::record
