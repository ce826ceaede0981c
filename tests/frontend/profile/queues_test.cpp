#include <gmock/gmock.h>

#include <thread>

#include "common/samples/queue_reader.h"
#include "common/samples/queue_writer.h"

namespace skidless::samples {
namespace {

class Queues : public testing::Test {
 protected:
  QueueWriter writer(run_shm::SlotIndex slot) {
    return std::move(*QueueWriter::open(*reinterpret_cast<SharedHeader*>(header.data()), shm, slot,
                                        [this] { return fd.get(); }));
  }
  std::vector<std::string> names_read() {
    std::vector<std::string> names;
    reader.read([&](const Message& message) { names.push_back(std::get<Named>(message.body).name); });
    return names;
  }

  Fd fd = std::move(*run_shm::RunShm::create({.profile_memory_size = memory_size_for({})}));
  run_shm::RunShm shm = std::move(*run_shm::RunShm::attach(fd.get()));
  QueueReader reader = std::move(*QueueReader::open(shm, fd.get(), {}));
  Mapping header = std::move(*Mapping::shared(fd.get(), shm.profile_memory_offset(), kPageSize));
};

TEST_F(Queues, MessagesComeInTheOrderOfTheirSending) {
  QueueWriter low = writer(0);
  QueueWriter high = writer(70);
  high.send({.body = Named{"first"}});
  low.send({.body = Named{"second"}});
  high.send({.body = Named{"third"}});
  EXPECT_THAT(names_read(), testing::ElementsAre("first", "second", "third"));
  EXPECT_THAT(names_read(), testing::IsEmpty());
}

TEST_F(Queues, AMessageCanBeLargerThanItsQueue) {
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

TEST_F(Queues, NobodyWaitsForAReaderThatHasClosed) {
  reader.close();
  writer(0).send({.body = Named{std::string(3 * ring_size_for({}), 'x')}});
  EXPECT_THAT(names_read(), testing::IsEmpty());
}

TEST_F(Queues, AnOverwrittenQueueIsReported) {
  QueueWriter queue = writer(0);
  queue.send({.body = Named{"lost"}});
  const uint64_t ring = shm.profile_memory_offset() + queue_offset(ring_size_for({}), 0) + kPageSize;
  ASSERT_GT(pwrite(fd.get(), "a stray write of the program", 28, static_cast<off_t>(ring)), 0);
  EXPECT_THAT(names_read(), testing::IsEmpty());
  EXPECT_TRUE(reader.has_lost_messages());
  queue.send({.body = Named{"next"}});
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
