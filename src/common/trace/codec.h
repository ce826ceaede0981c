// A record is its tag and then its fields. Numbers are LEB128, and data follows its length.
#pragma once

#include <optional>

#include "common/trace/records.h"

namespace skidless::trace {

inline constexpr size_t kMaxRecordSize = kMaxBytes + 8 * kKiB;

// `out` has room for kMaxRecordSize. Returns the end.
std::byte* encode(const Record& record, std::byte* out);

// Takes one record off `in`. False if it is malformed.
bool decode(Bytes& in, Record& record);

}  // namespace skidless::trace
