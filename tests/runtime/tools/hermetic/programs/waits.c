// Every kind of call that --hermetic serves in the kernel's place. What it prints does not depend on timing.
#include <dirent.h>
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <time.h>

#include "show.h"

static char big[1 << 20];
static int ends[2];
static volatile sig_atomic_t handled;
static siginfo_t last;
static const struct timespec kShort = {0, 2000000};

static void note(int signal, siginfo_t* info, void* context) {
  last = *info;
  handled++;
}

static void feed_pipe(int signal) { write(ends[1], "x", 1); }

static void catch(int signal) { sigaction(signal, &(struct sigaction){.sa_sigaction = note, .sa_flags = SA_SIGINFO}, NULL); }

static void ring_every(int which, long microseconds) {
  setitimer(which, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

#define CHILD(...)            \
  ({                          \
    const pid_t pid = fork(); \
    if (pid == 0) {           \
      __VA_ARGS__;            \
      _exit(0);               \
    }                         \
    pid;                      \
  })

static int ending_of(pid_t child, int options) {
  int status = -1;
  return waitpid(child, &status, options) == child ? status : -1;
}

static void pipes(void) {
  pipe(ends);
  const pid_t writer = CHILD(SHOW(writev(ends[1], (struct iovec[]){{big, 100000}, {big, 300001}}, 2)));
  close(ends[1]);
  long total = 0;
  for (long size; (size = read(ends[0], big, 5000)) > 0;) total += size;
  SHOW(total);
  SHOW(ending_of(writer, 0));
  SHOW(fcntl(ends[0], F_GETFL));
  SHOW(write(ends[0], "x", 1));

  mkfifo("fifo", 0600);
  const pid_t late = CHILD(nanosleep(&kShort, NULL); write(open("fifo", O_WRONLY), "late", 4));
  SHOW(read(open("fifo", O_RDONLY), big, 9));
  SHOW(ending_of(late, 0));
}

static void sockets(void) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  const int server = socket(AF_INET, SOCK_STREAM, 0);
  bind(server, (struct sockaddr*)&address, sizeof address);
  getsockname(server, (struct sockaddr*)&address, &(socklen_t){sizeof address});
  listen(server, 1);
  const pid_t client = CHILD(const int fd = socket(AF_INET, SOCK_STREAM, 0); nanosleep(&kShort, NULL);
                             SHOW(connect(fd, (struct sockaddr*)&address, sizeof address)); send(fd, "ab", 2, 0);
                             nanosleep(&kShort, NULL); send(fd, "cde", 3, 0));
  SHOW(recv(accept(server, NULL, NULL), big, 5, MSG_WAITALL));
  SHOW(ending_of(client, 0));

  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 5000}, sizeof(struct timeval));
  SHOW(recv(ends[0], big, 1, 0));
  struct ucred peer;
  getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
  SHOW(peer.pid == getpid());
  const int file = memfd_create("file", 0);
  write(file, "contents", 8);
  SHOW(sendfile(ends[1], file, &(off_t){0}, 99));
}

static void readiness(void) {
  pipe(ends);
  struct pollfd entry = {ends[0], POLLIN};
  SHOW(poll(&entry, 1, 3));
  fd_set set = {0};
  FD_SET(ends[0], &set);
  struct timeval timeout = {0, 3000};
  SHOW(select(ends[0] + 1, &set, NULL, NULL, &timeout));
  SHOW(FD_ISSET(ends[0], &set) + timeout.tv_usec);

  const pid_t writer = CHILD(nanosleep(&kShort, NULL); feed_pipe(0));
  FD_SET(ends[0], &set);
  SHOW(select(ends[0] + 1, &set, NULL, NULL, NULL));
  SHOW(FD_ISSET(ends[0], &set));
  SHOW(ending_of(writer, 0));

  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  const int epoll = epoll_create1(0);
  struct epoll_event event = {EPOLLIN, {.u32 = 7}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &event);
  timerfd_settime(timer, 0, &(struct itimerspec){.it_value = kShort}, NULL);
  SHOW(epoll_wait(epoll, &event, 1, -1));
  long expirations = 0;
  SHOW(read(timer, &expirations, 8) + expirations);
  SHOW(epoll_wait(epoll, &event, 1, 2));
}

static void interruptions(void) {
  pipe(ends);
  catch(SIGALRM);
  ring_every(ITIMER_REAL, 3000);
  SHOW(read(ends[0], big, 1));
  SHOW(last.si_code);
  struct timespec left = {0};
  SHOW(nanosleep(&(struct timespec){1000, 0}, &left));
  SHOW(left.tv_sec > 900);
  SHOW(pause());
  SHOW(write(ends[1], big, sizeof big) == fcntl(ends[1], F_GETPIPE_SZ));
  SHOW(read(ends[0], big, sizeof big) > 0);
  signal(SIGALRM, feed_pipe);
  SHOW(read(ends[0], big, 1));
  SHOW(alarm(50) <= 1);
  SHOW(alarm(0) > 40);

  sigset_t blocked, none;
  sigemptyset(&none);
  sigfillset(&blocked);
  sigprocmask(SIG_SETMASK, &blocked, NULL);
  catch(SIGUSR1);
  const pid_t sender = CHILD(nanosleep(&kShort, NULL); kill(getppid(), SIGUSR1));
  sigdelset(&blocked, SIGUSR1);
  SHOW(ppoll(NULL, 0, NULL, &blocked));
  SHOW(last.si_pid == sender);
  sigaddset(&none, SIGCHLD);
  SHOW(sigwaitinfo(&none, &last));
  SHOW(last.si_pid == sender);
  SHOW(sigtimedwait(&none, &last, &kShort));
  sigprocmask(SIG_SETMASK, NULL, &blocked);
  SHOW(sigismember(&blocked, SIGUSR1));
}

static void timers(void) {
  catch(SIGPROF);
  ring_every(ITIMER_PROF, 1000);
  while (handled < 2) continue;
  ring_every(ITIMER_PROF, 0);
  SHOW(last.si_signo);

  sigset_t set = {0};
  sigaddset(&set, SIGRTMIN);
  sigprocmask(SIG_BLOCK, &set, NULL);
  timer_t timer;
  SHOW(timer_create(CLOCK_REALTIME, &(struct sigevent){{.sival_int = 42}, SIGRTMIN, SIGEV_SIGNAL}, &timer));
  SHOW(timer_settime(timer, 0, &(struct itimerspec){kShort, kShort}, NULL));
  usleep(20000);
  SHOW(sigwaitinfo(&set, &last) == SIGRTMIN);
  SHOW(last.si_value.sival_int);
  SHOW(last.si_overrun >= 5);
  SHOW(timer_delete(timer));
  SHOW(timer_delete(timer));
}

static void children(void) {
  const pid_t sleeper = CHILD(setpgid(0, 0); pause());
  setpgid(sleeper, sleeper);
  SHOW(getpgid(sleeper) == sleeper);
  SHOW(waitpid(sleeper, NULL, WNOHANG));
  kill(sleeper, SIGSTOP);
  SHOW(ending_of(sleeper, WUNTRACED));
  kill(sleeper, SIGCONT);
  SHOW(kill(-sleeper, SIGTERM));
  SHOW(ending_of(sleeper, 0));
  SHOW(kill(sleeper, 0));

  const pid_t spinner = CHILD(for (;;) continue);
  nanosleep(&kShort, NULL);
  kill(spinner, SIGKILL);
  SHOW(waitid(P_PID, spinner, &last, WEXITED));
  SHOW(last.si_pid == spinner && last.si_status == SIGKILL);

  pid_t spawned;
  SHOW(posix_spawn(&spawned, "/nonexistent", NULL, NULL, (char*[]){"x", NULL}, NULL));
  SHOW(posix_spawn(&spawned, "/bin/false", NULL, NULL, (char*[]){"false", NULL}, NULL));
  SHOW(ending_of(spawned, 0));
  SHOW(wait(NULL));
}

static pthread_mutex_t mutex;

static void* lock_and_end(void* unused) { return (void*)(long)pthread_mutex_lock(&mutex); }

static void* lock_and_unlock(void* unused) { return (void*)(long)(pthread_mutex_lock(&mutex) + pthread_mutex_unlock(&mutex)); }

static void locks(void) {
  pthread_mutexattr_t kind;
  pthread_t thread;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
  pthread_mutex_init(&mutex, &kind);
  pthread_mutex_lock(&mutex);
  pthread_create(&thread, NULL, lock_and_unlock, NULL);
  nanosleep(&kShort, NULL);
  SHOW(pthread_mutex_unlock(&mutex));
  void* outcome;
  SHOW(pthread_join(thread, &outcome) + (long)outcome);

  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &kind);
  pthread_create(&thread, NULL, lock_and_end, NULL);
  pthread_join(thread, NULL);
  SHOW(pthread_mutex_lock(&mutex));

  sem_t* shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  sem_init(shared, 1, 0);
  SHOW(sem_timedwait(shared, &kShort));
  const pid_t holder = CHILD(flock(creat("lock", 0600), LOCK_EX); sem_post(shared); nanosleep(&kShort, NULL));
  SHOW(sem_wait(shared));
  SHOW(flock(open("lock", O_RDONLY), LOCK_EX));
  SHOW(ending_of(holder, 0));
}

static void directories(void) {
  mkdir("directory", 0700);
  chdir("directory");
  for (int i = 0; i < 2000; i++) close(creat((sprintf(big, "a-rather-long-name-%d", i), big), 0600));
  DIR* directory = opendir(".");
  for (int i = 0; i < 1500; i++) readdir(directory);
  const long place = telldir(directory);
  const struct dirent marked = *readdir(directory);
  seekdir(directory, place);
  SHOW(strcmp(readdir(directory)->d_name, marked.d_name));
  struct stat file;
  SHOW(stat(marked.d_name, &file) == 0 && file.st_ino == marked.d_ino);
  utimes(marked.d_name, (struct timeval[]){{1}, {2}});
  SHOW(stat(marked.d_name, &file) + file.st_atime * 10 + file.st_mtime);
  rewinddir(directory);
  int removed = 0;
  for (const struct dirent* entry; (entry = readdir(directory));) removed += unlink(entry->d_name) == 0;
  SHOW(removed);
}

int main(void) {
  IN_CHILD(pipes);
  IN_CHILD(sockets);
  IN_CHILD(readiness);
  IN_CHILD(interruptions);
  IN_CHILD(timers);
  IN_CHILD(children);
  IN_CHILD(locks);
  IN_CHILD(directories);
}
