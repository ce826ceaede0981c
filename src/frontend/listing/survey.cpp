#include "frontend/listing/survey.h"

#include "frontend/listing/entries.h"

namespace skidless::listing {
namespace {

class Surveyor {
 public:
  explicit Surveyor(const trace::Directory& directory)
      : directory_(directory), survey_{.contents = directory.contents()} {}

  Result<Survey> take() {
    for (const trace::StreamId id : survey_.contents.streams) {
      if (const auto read = read_stream(id); !read) return read.error();
    }
    survey_.why_it_ends_early = directory_.why_it_ends_early(is_first_process_cut_short());
    return std::move(survey_);
  }

 private:
  Result<> read_stream(trace::StreamId id) {
    auto opened = trace::StreamReader::open(directory_.data(), id);
    if (!opened) return opened.error();
    std::optional<trace::StreamReader>& reader = *opened;
    if (!reader) return {};
    // A stream comes after its parent, which has said what it knows.
    const auto known = begun_.extract(id);
    StreamFacts facts = known ? known.mapped() : StreamFacts{.id = id};
    EntryReader entries(std::move(*reader));
    living_ = 0;
    for (Entry entry;;) {
      const auto has_more = entries.next(entry);
      if (!has_more) return has_more.error();
      if (!*has_more) break;
      if (auto counted = count(facts, entry); !counted) return counted;
    }
    facts.instructions = entries.instructions();
    survey_.events += facts.events;
    survey_.instructions += facts.instructions;
    survey_.streams.push_back(std::move(facts));
    return {};
  }

  Result<> count(StreamFacts& facts, const Entry& entry) {
    if (facts.events++ == 0) facts.pid = entry.pid;

    if (entry.is_start) facts.threads++;
    if (!entry.program.empty()) facts.program = entry.program;
    if (!entry.program.empty()) facts.command = entry.command;
    if (entry.forked)
      begun_[*entry.forked] = {.id = *entry.forked,
                               .program = facts.program,
                               .parent = facts.id,
                               .is_forked = true,
                               .command = facts.command};
    if (entry.execed) begun_[*entry.execed] = {*entry.execed, 0, "", facts.id};
    if (entry.pid == facts.pid) {
      living_ += (entry.is_start ? 1 : 0) - (entry.end ? 1 : 0);
      facts.execed = entry.execed;
      if (entry.end && (entry.end->whole_process || living_ == 0)) facts.end = entry.end;
    }
    for (const MappedFile& file : entry.files) {
      if (!std::ranges::binary_search(survey_.contents.stored_files, file.hash))
        return trace::damaged(trace::stored_name(file.hash), "it is missing");
    }
    return {};
  }

  bool is_first_process_cut_short() const {
    std::optional<trace::StreamId> next = 0;
    if (const trace::Window& window = directory_.window(); !window.is_from_start()) {
      const auto first = std::ranges::find(survey_.streams, window.first_pid, &StreamFacts::pid);
      if (first == survey_.streams.end()) return false;
      next = first->id;
    }
    for (const StreamFacts& facts : survey_.streams) {
      if (facts.id != next) continue;
      if (!facts.execed) return !facts.end;
      next = facts.execed;
    }
    return next == 0;
  }

  const trace::Directory& directory_;
  Survey survey_;
  std::map<trace::StreamId, StreamFacts> begun_;
  int64_t living_ = 0;
};

}  // namespace

Result<Survey> take_survey(const trace::Directory& directory) { return Surveyor(directory).take(); }

}  // namespace skidless::listing
