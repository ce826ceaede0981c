// `record --keep-last`. Whichever process finds that an epoch is over begins the next, and deletes all but
// the one before. Each process takes a snapshot when it first runs in an epoch. See common/trace/window.h.
#pragma once

#include "runtime/tools/record/recording.h"

namespace skidless::record {

// Between two stretches of the guest's code, once the views are up to date.
void follow_epochs(Recording& recording, Context& context);

}  // namespace skidless::record
