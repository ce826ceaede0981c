#include "frontend/profile/profile_test.h"

namespace skidless::test {
namespace {

using FlameGraph = ProfileTest;

TEST_F(FlameGraph, ZoomsSearchesAndExplainsInChromium) {
  build("split.c");
  shell("objcopy --redefine-sym 'busy=</text><script>alert(1)</script>' split");
  profile({"-c", "10007", "--flamegraph", "graph.svg"}, {"./split", "100000"});
  dir.write("test.html", read_file(source_path("tests/frontend/profile/flame_graph_test.html")));
  // Chromium's sandbox refuses root and most containers. No name resolves, so it stays off the network.
  const Outcome browser =
      run({"env", "HOME=" + dir.path(), "chromium", "--headless", "--no-sandbox", "--disable-gpu",
           "--disable-dev-shm-usage", "--disable-background-networking", "--no-proxy-server",
           "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
           "--user-data-dir=" + dir / "chromium", "--dump-dom", "file://" + dir / "test.html"});
  ASSERT_EQ(browser.exit_status, 0) << browser;
  const std::string seen = browser.out.substr(0, browser.out.find("</pre>"));
  EXPECT_THAT(seen, HasSubstr("\nstart=90,10\n"));
  EXPECT_THAT(seen,
              ContainsRegex(
                  R"(tooltip=often\|[0-9,]+ instructions, (89|90)\.[0-9]+%\|/.*/split.c:14\|in /.*/split)"));
  EXPECT_THAT(seen, ContainsRegex("\ndetails=[0-9,]+ instructions, [0-9.]+%: seldom\n"));
  EXPECT_THAT(seen, HasSubstr("\nzoomed=0,100\n"));
  EXPECT_THAT(seen, HasSubstr("\nreset=90,10\n"));
  EXPECT_THAT(seen, ContainsRegex("\nsearch=1 Matched: (9|10)\\.[0-9]+%\n"));
  EXPECT_THAT(seen, ContainsRegex("\nnested=4 Matched: 99\\.[0-9]+%\n"));
  EXPECT_THAT(seen, ContainsRegex("\nliteral=2 Matched: 99\\.[0-9]+%\n"));
  EXPECT_THAT(seen, HasSubstr("\ncleared=0 \n"));
  EXPECT_THAT(seen, HasSubstr("\nscripts=1\n"));
}

TEST_F(FlameGraph, NeedsNoOtherFile) {
  profile({"--flamegraph", "graph.svg"}, {build("split.c")});
  EXPECT_THAT(read_file(dir / "graph.svg"), Not(ContainsRegex("href|src=|url\\(|@import")));
}

}  // namespace
}  // namespace skidless::test
