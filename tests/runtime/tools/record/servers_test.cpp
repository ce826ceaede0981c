// Debian's PostgreSQL and Redis, each on a Unix socket in the test's directory.
#include <unistd.h>

#include "runtime/tools/record/record_test.h"

namespace skidless::test {
namespace {

class RealServers : public RecordTest {
 protected:
  // The script has the recorder in "$@", and leaves the server's output in `log`.
  Outcome serve(const std::string& script, const Argv& options = {}) const {
    return run(shell("set -e; " + script, recording({}, options)), {.directory = dir.path()});
  }
};

TEST_F(RealServers, PostgresServesFourClientsAndABackendCanBeDebugged) {
  const Outcome served = serve(R"sh(
      PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
      mkdir home
      user=
      if [ $(id -u) = 0 ]; then chown 65534 home; user='setpriv --reuid=65534 --regid=65534 --clear-groups'; fi
      export PGHOST=$PWD/home PGDATA=$PWD/home/data PGUSER=owner PGDATABASE=postgres
      $user initdb --no-sync --locale=C -U owner >/dev/null
      "$@" $user postgres -k $PGHOST -c listen_addresses= -c fsync=off -c log_min_messages=log 2>log &
      until pg_isready -q; do kill -0 $!; sleep 0.05; done
      psql -qc 'create table t as select generate_series(1, 100) as id, 0 as n'
      echo 'update t set n = n + 1 where id = (select ceil(random() * 100));' >script
      pgbench -n -c 4 -t 100 -f script >/dev/null
      psql -Atc 'select sum(n) from t' -c 'select pg_backend_pid()'
      kill $!
      wait $!)sh");
  ASSERT_THAT(served.out, testing::StartsWith("400\n")) << served << read_file(dir / "log");
  EXPECT_EQ(replay(), (Outcome{0, 0, "", read_file(dir / "log")}));
  // A few copies of what was written, and none of the 128 MB of buffers.
  EXPECT_LT(info().at("event_bytes"), 40'000'000);

  const std::string pid = served.out.substr(4, served.out.size() - 5);
  const Outcome debugged = run(skidless({"debug", "--pid", pid, trace, "--", "-batch", "-ex",
                                         "break pg_parse_query", "-ex", "continue", "-ex", "x/s $rdi"}));
  EXPECT_THAT(debugged.out, HasSubstr("select sum(n) from t")) << debugged.err;
}

TEST_F(RealServers, RedisKeepsItsRecentPastAndSavesInAChild) {
  const Outcome served = serve(R"sh(
      "$@" redis-server --port 0 --unixsocket socket --save '' >log &
      until redis-cli -s socket ping >/dev/null 2>&1; do kill -0 $!; sleep 0.05; done
      redis-benchmark -s socket -n 2000 -t incr >/dev/null
      for i in 1 2 3; do head -c 1000000 /dev/urandom | redis-cli -s socket -x set large >/dev/null; done
      redis-cli -s socket get counter:__rand_int__
      redis-cli -s socket bgsave >/dev/null
      until grep -q 'saving terminated' log; do kill -0 $!; sleep 0.05; done
      kill $!
      wait $!)sh",
                               {"--keep-last", "1M"});
  EXPECT_EQ(served, (Outcome{0, 0, "2000\n", ""}));
  const Outcome replayed = replay();
  EXPECT_EQ(replayed.exit_status, 0) << replayed.err;
  EXPECT_THAT(replayed.out,
              testing::AllOf(HasSubstr("DB saved on disk"), testing::Not(HasSubstr("is starting"))));
  EXPECT_THAT(read_file(dir / "log"), testing::EndsWith(replayed.out));
}

}  // namespace
}  // namespace skidless::test
