// Names the function and line at which an event happened, from the trace's own copies of the files.
#pragma once

#include <memory>

#include "frontend/listing/entries.h"

namespace skidless::symbols {
class Binary;
}

namespace skidless::listing {

class CodeNames {
 public:
  explicit CodeNames(int directory) : directory_(directory) {}

  // Give it every entry, in order.
  void follow(const Entry& entry);
  // Such as "main (a.c:12)". Empty if nothing is known.
  std::string place_of(const Entry& entry);

 private:
  int directory_;
  std::map<trace::StreamId, std::vector<MappedFile>> code_;  // the newest last
  std::map<trace::FileHash, std::shared_ptr<symbols::Binary>> binaries_;
};

}  // namespace skidless::listing
