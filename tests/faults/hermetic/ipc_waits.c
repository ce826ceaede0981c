// Waits in System V semaphores and queues and in POSIX queues end as they do natively, and their status has
// the program's own ids and times.
// flags: -lrt
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <mqueue.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define CHECK(c) ((c) ? (void)0 : errx(1, "line %d: %s", __LINE__, #c))
#define CHILD(...) ({ pid_t pid = fork(); if (pid == 0) _exit(!(__VA_ARGS__)); pid; })
#define IS_NOW(t) (labs((t) - time(NULL)) <= 5)

static int set, queue, segment;
static pid_t first;

static void remove_all(void) {
  if (getpid() == first) semctl(set, 0, IPC_RMID), msgctl(queue, IPC_RMID, NULL), shmctl(segment, IPC_RMID, NULL);
}

static int succeeds(pid_t child) {
  int status;
  return waitpid(child, &status, 0) == child && status == 0;
}

static int operate(int change, int flags) { return semop(set, &(struct sembuf){0, change, flags}, 1); }

static void await_waiters(int command, int count) {
  for (int tries = 0; semctl(set, 0, command) != count; usleep(1000)) CHECK(++tries < 10000);
}

static void nothing(int signal) {}

static void semaphores(void) {
  pid_t taker = CHILD(operate(-1, 0) == 0);
  await_waiters(GETNCNT, 1);
  // The waiter gets it, and not whoever asks next.
  CHECK(operate(1, 0) == 0 && operate(-1, IPC_NOWAIT) == -1 && errno == EAGAIN);
  CHECK(succeeds(taker) && semctl(set, 0, GETPID) == taker);

  // However briefly the value is zero, all who wait for that go on.
  CHECK(operate(1, 0) == 0);
  pid_t one = CHILD(operate(0, 0) == 0), two = CHILD(operate(0, 0) == 0);
  await_waiters(GETZCNT, 2);
  CHECK(operate(-1, 0) == 0 && operate(1, 0) == 0 && succeeds(one) && succeeds(two));

  // Only the flag of the operation that cannot go ahead counts.
  struct timespec start, end, limit = {0, 20000000};
  clock_gettime(CLOCK_MONOTONIC, &start);
  CHECK(semtimedop(set, (struct sembuf[]){{0, -1, IPC_NOWAIT}, {0, -1, 0}}, 2, &limit) == -1 && errno == EAGAIN);
  clock_gettime(CLOCK_MONOTONIC, &end);
  CHECK((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec >= limit.tv_nsec);
  CHECK(semop(set, (struct sembuf[]){{0, -1, 0}, {0, -1, IPC_NOWAIT}}, 2) == -1 && errno == EAGAIN);

  struct semid_ds status;
  CHECK(semctl(set, 0, IPC_STAT, &status) == 0 && IS_NOW(status.sem_otime) && IS_NOW(status.sem_ctime));
  pid_t loser = CHILD(operate(-5, 0) == -1 && errno == EIDRM);
  await_waiters(GETNCNT, 1);
  CHECK(semctl(set, 0, IPC_RMID) == 0 && succeeds(loser));
}

static void messages(void) {
  struct { long type; char text[8]; } message = {2};
  pid_t receiver = CHILD(msgrcv(queue, &message, 8, 2, 0) == 8);
  usleep(10000);
  CHECK(msgsnd(queue, &message, 8, 0) == 0 && succeeds(receiver));
  struct msqid_ds status;
  CHECK(msgctl(queue, IPC_STAT, &status) == 0 && status.msg_lspid == getpid() && status.msg_lrpid == receiver);
  CHECK(IS_NOW(status.msg_stime) && IS_NOW(status.msg_rtime) && IS_NOW(status.msg_ctime));
  signal(SIGALRM, nothing);
  ualarm(10000, 10000);
  CHECK(msgrcv(queue, &message, 8, 0, 0) == -1 && errno == EINTR);
  ualarm(0, 0);
}

static void posix_messages(void) {
  char name[64], text[8];
  snprintf(name, sizeof name, "/ipc-waits-%d", queue);
  mqd_t posix = mq_open(name, O_CREAT | O_RDWR, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 8});
  if (posix < 0) return;
  mq_unlink(name);
  pid_t sender = CHILD(mq_send(posix, "a", 1, 0) == 0 && mq_send(posix, "bb", 2, 0) == 0);
  struct timespec tomorrow = {time(NULL) + 86400};
  CHECK(mq_timedreceive(posix, text, 8, NULL, &tomorrow) == 1 && mq_receive(posix, text, 8, NULL) == 2);
  CHECK(succeeds(sender));

  // The kernel sends this signal in the course of the child's call.
  signal(SIGUSR1, nothing);
  CHECK(mq_notify(posix, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1}) == 0);
  sender = CHILD(usleep(300000) == 0 && mq_send(posix, "c", 1, 0) == 0);
  CHECK(sleep(20) >= 10 && succeeds(sender));
}

int main(void) {
  first = getpid();
  set = semget(IPC_PRIVATE, 1, 0600), queue = msgget(IPC_PRIVATE, 0600), segment = shmget(IPC_PRIVATE, 1, 0600);
  atexit(remove_all);
  if (set < 0 || queue < 0 || segment < 0) errx(77, "no System V IPC");
  struct shmid_ds status;
  CHECK(shmat(segment, NULL, 0) != (void *)-1 && shmctl(segment, IPC_STAT, &status) == 0);
  CHECK(status.shm_cpid == getpid() && status.shm_lpid == getpid() && IS_NOW(status.shm_atime));
  semaphores();
  messages();
  posix_messages();
  puts("ok");
}
