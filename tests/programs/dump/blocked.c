/*
 * Starts a thread for each argument, named for it, that blocks in its own way. It says "ready" once
 * each is about to, and then reads its input. Files are made in the directory that comes first.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    FOR_LONG = 1000,
    FUTEX_PRIVATE_WAIT = 128
};

static atomic_int unready;
static pthread_mutex_t mutexes[2];
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t main_thread;

/* All have taken their first lock before any asks for its second. */
static void meet(void)
{
    for (unready--; unready;)
        sched_yield();
}

static struct timespec far_off(void)
{
    return (struct timespec){time(NULL) + FOR_LONG};
}

static __attribute__((noinline)) void read_from(int fd)
{
    char bytes[8];
    meet();
    exit(read(fd, bytes, sizeof bytes) != 0);
}

static int open_source(const char *how)
{
    int ends[2] = {-1, -1};
    if (!strcmp(how, "pipe") && pipe(ends))
        abort();
    if (!strcmp(how, "unix"))
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (!strcmp(how, "eventfd"))
        return eventfd(0, 0);
    if (!strcmp(how, "fifo")) {
        mkfifo("fifo", 0600);
        return open("fifo", O_RDWR);
    }
    if (!strcmp(how, "terminal")) {
        int master = posix_openpt(O_RDWR | O_NOCTTY);
        unlockpt(master);
        return open(ptsname(master), O_RDWR | O_NOCTTY);
    }
    return ends[0];
}

static int on_loopback(int type)
{
    int fd = socket(AF_INET, type, 0);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
        abort();
    /* A stop would spoil this, so the thread is left asleep. */
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){FOR_LONG}, sizeof(struct timeval));
    listen(fd, 1);
    return fd;
}

static void wait_for_child(const char *how)
{
    prctl(PR_SET_NAME, "offspring");
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(0);
    }
    prctl(PR_SET_NAME, how);
    meet();
    waitpid(strcmp(how, "child") == 0 ? child : -1, NULL, 0);
}

static void take_in_turn(int first)
{
    pthread_mutex_lock(&mutexes[first]);
    meet();
    pthread_mutex_lock(&mutexes[!first]);
}

#define IS(name) (strcmp(how, name) == 0)

static void prepare_locks(const char *how)
{
    if (IS("left") || IS("right"))
        take_in_turn(IS("right"));
    if (IS("writer"))
        pthread_rwlock_wrlock(&rwlock);
    if (IS("reader"))
        pthread_rwlock_rdlock(&rwlock);
    if (strncmp(how, "hold_", strlen("hold_")) == 0)
        pthread_mutex_lock(&mutexes[0]);
}

static void block_on_futex(const char *how)
{
    struct timespec until = far_off();
    sem_t semaphore;
    pthread_barrier_t barrier;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    int word = 0;
    if (IS("writer") || IS("reader") || IS("hold_twice"))
        pthread_mutex_lock(&mutexes[0]);
    if (IS("hold_rdlock"))
        pthread_rwlock_rdlock(&rwlock);
    if (IS("hold_wrlock"))
        pthread_rwlock_wrlock(&rwlock);
    if (IS("hold_timed"))
        pthread_rwlock_timedwrlock(&rwlock, &until);
    if (IS("join") || IS("hold_join"))
        pthread_join(main_thread, NULL);
    if (IS("hold_timedjoin"))
        pthread_timedjoin_np(main_thread, NULL, &until);
    if ((IS("semaphore") || IS("hold_semaphore")) && sem_init(&semaphore, 0, 0) == 0)
        sem_wait(&semaphore);
    if (IS("barrier") && pthread_barrier_init(&barrier, NULL, 2) == 0)
        pthread_barrier_wait(&barrier);
    if (IS("condition") && pthread_mutex_lock(&own) == 0)
        pthread_cond_timedwait(&condition, &own, &until);
    if (IS("futex"))
        syscall(SYS_futex, &word, FUTEX_PRIVATE_WAIT, 0, &(struct timespec){FOR_LONG});
}

/* It has two parts of the range already, and a second descriptor that lists them. */
static void widen_lock(void)
{
    int fd = open("lock", O_RDWR);
    for (off_t start = 0; start <= 2; start += 2)
        fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = start, .l_len = 1});
    if (dup(fd) >= 0)
        fcntl(fd, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK});
}

static void send_from(int input)
{
    int ends[2];
    if (pipe(ends) == 0) {
        while (sendfile(ends[1], input, NULL, 1 << 12) > 0)
            lseek(input, 0, SEEK_SET);
    }
}

static void block(const char *how)
{
    int fd = open_source(how);
    if (fd >= 0)
        read_from(fd);
    if (IS("child") || IS("any_child"))
        wait_for_child(how);
    prepare_locks(how);
    meet();
    block_on_futex(how);
    struct flock range = {.l_type = F_WRLCK, .l_start = 10, .l_len = 5};
    if (IS("flock"))
        flock(open("lock", O_RDWR), LOCK_EX);
    if (IS("posix") || IS("ofd"))
        fcntl(open("lock", O_RDWR), IS("ofd") ? F_OFD_SETLKW : F_SETLKW, &range);
    if (IS("widen"))
        widen_lock();
    if (IS("relay"))
        send_from(open_source("unix"));
    if (IS("sendfile"))
        send_from(open("/proc/self/exe", O_RDONLY));
    if (IS("open") && mkfifo("unopened", 0600) == 0)
        open("unopened", O_RDONLY);
    if (IS("tcp"))
        accept(on_loopback(SOCK_STREAM), NULL, NULL);
    if (IS("udp"))
        recv(on_loopback(SOCK_DGRAM), &fd, 1, 0);
    if (IS("epoll"))
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    if (IS("poll"))
        poll(&(struct pollfd){open_source("pipe"), POLLIN}, 1, FOR_LONG * 1000);
    if (IS("sleep"))
        sleep(FOR_LONG);
    if (IS("raw"))
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
    while (IS("spin"))
        continue;
    abort();
}

static void *run(void *how)
{
    prctl(PR_SET_NAME, how);
    block(how);
    return NULL;
}

/* With "main=HOW" the main thread blocks so, and with "main=lock" it takes the first mutex. */
int main(int count, char **arguments)
{
    if (count < 2 || chdir(arguments[1]) != 0)
        return 2;
    const char *own = "";
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    main_thread = pthread_self();
    unready = 1;
    for (char **how = arguments + 2; *how; how++) {
        pthread_t thread;
        if (!strcmp(*how, "inheriting")) {
            pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_NORMAL);
            pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
        }
        if (how == arguments + 2) {
            pthread_mutex_init(&mutexes[0], &attributes);
            pthread_mutex_init(&mutexes[1], &attributes);
        }
        if (!strcmp(*how, "undumpable")) {
            prctl(PR_SET_DUMPABLE, 0);
        } else if (!strncmp(*how, "main=", strlen("main="))) {
            own = *how + strlen("main=");
        } else if (strcmp(*how, "inheriting") != 0) {
            unready++;
            pthread_create(&thread, NULL, run, *how);
        }
    }
    while (unready > 1)
        sched_yield();
    puts("ready");
    fflush(stdout);
    if (!strcmp(own, "lock")) {
        meet();
        pthread_mutex_lock(&mutexes[0]);
    }
    if (*own)
        block(own);
    read_from(STDIN_FILENO);
}
