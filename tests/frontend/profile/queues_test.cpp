#include <gmock/gmock.h>

#include <thread>

#include "common/samples/queue_reader.h"
#include "common/samples/queue_writer.h"

namespace skidless::samples {
namespace {

class Lanes : public testing::Test {
 protected:
  LaneWriter writer(counts::SlotIndex slot) {
    return std::move(*LaneWriter::open(*reinterpret_cast<Exchange*>(exchange.data()), ledger, slot,
                                       [this] { return fd.get(); }));
  }
  std::vector<std::string> names_read() {
    std::vector<std::string> names;
    reader.read([&](const Message& message) { names.push_back(std::get<Named>(message.body).name); });
    return names;
  }

  Fd fd = std::move(*counts::Ledger::create({.profile_memory_size = memory_size_for({})}));
  counts::Ledger ledger = std::move(*counts::Ledger::attach(fd.get()));
  LaneReader reader = std::move(*LaneReader::open(ledger, fd.get(), {}));
  Mapping exchange = std::move(*Mapping::shared(fd.get(), ledger.profile_memory_offset(), kPageSize));
};

TEST_F(Lanes, MessagesComeInTheOrderOfTheirSending) {
  LaneWriter low = writer(0);
  LaneWriter high = writer(70);
  high.send({.body = Named{"first"}});
  low.send({.body = Named{"second"}});
  high.send({.body = Named{"third"}});
  EXPECT_THAT(names_read(), testing::ElementsAre("first", "second", "third"));
  EXPECT_THAT(names_read(), testing::IsEmpty());
}

TEST_F(Lanes, AMessageCanBeLargerThanItsLane) {
  std::string name;
  while (name.size() < 3 * ring_size_for({})) name += std::to_string(name.size());
  const std::jthread sender([&] { writer(0).send({.body = Named{name}}); });
  std::vector<std::string> names;
  while (names.empty()) {
    reader.wait();
    names = names_read();
  }
  EXPECT_TRUE(names == std::vector{name});
  EXPECT_FALSE(reader.has_lost_messages());
}

TEST_F(Lanes, NobodyWaitsForAReaderThatHasClosed) {
  reader.close();
  writer(0).send({.body = Named{std::string(3 * ring_size_for({}), 'x')}});
  EXPECT_THAT(names_read(), testing::IsEmpty());
}

TEST_F(Lanes, AnOverwrittenLaneIsReported) {
  LaneWriter lane = writer(0);
  lane.send({.body = Named{"lost"}});
  const uint64_t ring = ledger.profile_memory_offset() + lane_offset(ring_size_for({}), 0) + kPageSize;
  ASSERT_GT(pwrite(fd.get(), "a stray write of the program", 28, static_cast<off_t>(ring)), 0);
  EXPECT_THAT(names_read(), testing::IsEmpty());
  EXPECT_TRUE(reader.has_lost_messages());
  lane.send({.body = Named{"next"}});
  EXPECT_THAT(names_read(), testing::ElementsAre("next"));
}

TEST(Messages, OneThatIsCutShortIsRefused) {
  std::vector<std::byte> bytes;
  encode({.body = Sampled{1, {.ip = {2}, .callchain = {{3}, {4}}, .stack = std::vector<std::byte>(16)}}},
         bytes);
  Message message;
  ASSERT_TRUE(decode(bytes, message));
  EXPECT_THAT(std::get<Sampled>(message.body).sample.callchain,
              testing::ElementsAre(GuestAddr{3}, GuestAddr{4}));
  for (size_t size = 0; size < bytes.size(); size++)
    EXPECT_FALSE(decode(std::span(bytes).first(size), message)) << size;
}

}  // namespace
}  // namespace skidless::samples
