// What the guests share. docs/compatibility.md says how they are built and run.
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define NOINLINE __attribute__((noipa))

// Checks

static inline void check(bool holds, const char *text, int line) {
    if (holds) return;
    dprintf(2, "line %d: failed: %s (errno: %m)\n", line, text);
    _exit(99);
}

#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__, __LINE__)
// The result of a call that must not return -1.
#define OK(call) ({ __typeof__(call) ok_ = (call); check((long)ok_ != -1, #call, __LINE__); ok_; })
#define FAILS(call, error) check((long)(call) == -1 && errno == (error), #call " gives " #error, __LINE__)
// Prints the outcome of a call that depends on the kernel or the user, to compare it with native.
#define SHOW(call) ({ long shown_ = (long)(call); printf("%s: %s\n", #call, shown_ < 0 ? strerror(errno) : "ok"); shown_; })

// Puts a digest of bytes that vary in a register at a system call, where a replay checks it.
static inline void observe(const volatile void *bytes, size_t size) {
    uint64_t digest = 0;
    for (size_t i = 0; i < size; i++) digest = digest * 1099511628211 + ((const volatile uint8_t *)bytes)[i];
    syscall(SYS_getpid, digest);
}
#define OBSERVE(object) observe(&(object), sizeof(object))

// Only for the documented ways in which a recorded run differs.
static inline bool is_recorded(void) { return getenv("GUEST_IS_RECORDED"); }

// Time and signals

static inline void sleep_ms(int milliseconds) {
    struct timespec rest = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    while (nanosleep(&rest, &rest)) {}
}

static inline int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

// Sends SIGALRM at this interval, or stops if it is zero.
static inline void alarm_every_us(long microseconds) {
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    OK(setitimer(ITIMER_REAL, &timer, NULL));
}

static inline void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | flags;
    OK(sigaction(number, &action, NULL));
}
// Defines a handler with the parameters `number`, `info` and `context`.
#define HANDLER(name) static void name(int number, siginfo_t *info, void *context)
#define REGISTER(name) (((ucontext_t *)context)->uc_mcontext.gregs[REG_##name])

static volatile int signals_counted;
HANDLER(count_signal) { __atomic_fetch_add(&signals_counted, 1, __ATOMIC_SEQ_CST); }

// Blocks or unblocks one signal, and returns the set that holds just it.
static inline sigset_t mask(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
    return set;
}

static inline bool is_blocked(int number) {
    sigset_t set;
    pthread_sigmask(SIG_BLOCK, NULL, &set);
    return sigismember(&set, number);
}

// Threads and processes

// Starts a thread that runs these statements, which may use only static variables.
#define THREAD(...) ({ \
    void *body_(void *unused) { __VA_ARGS__; return NULL; } \
    pthread_t thread_; \
    CHECK(pthread_create(&thread_, NULL, body_, NULL) == 0); \
    thread_; \
})
// The same, once the caller has had time to block. A recorder that misses the wait deadlocks.
#define LATER(...) THREAD(sleep_ms(5); __VA_ARGS__)

static inline void join(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

// Forks a child that runs these statements and exits with 0.
#define CHILD(...) ({ pid_t child_ = OK(fork()); if (child_ == 0) { __VA_ARGS__; _exit(0); } child_; })

static inline int reap(pid_t child) {
    int status;
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) == child);
    return status;
}
#define EXITS(child, code) check(reap(child) == (code) << 8, "the child exits with " #code, __LINE__)
#define DIES(child, number) check((reap(child) & 0x7f) == (number), "the child dies of " #number, __LINE__)

// Files, sockets and memory

static inline void put(int descriptor, const char *text) {
    CHECK(write(descriptor, text, strlen(text)) == (ssize_t)strlen(text));
}

// Whether one read gives exactly this text.
static inline bool gives(int descriptor, const char *text) {
    char bytes[256] = {};
    return read(descriptor, bytes, sizeof bytes - 1) == (ssize_t)strlen(text) && !strcmp(bytes, text);
}

// Makes a file, and returns it open for reading and writing at its start.
static inline int file_with(const char *path, const char *text) {
    int file = OK(open(path, O_RDWR | O_CREAT | O_TRUNC, 0700));
    put(file, text);
    OK(lseek(file, 0, SEEK_SET));
    return file;
}

static inline int file_of_pages(const char *path, int count) {
    int file = file_with(path, "");
    OK(ftruncate(file, count * PAGE));
    return file;
}

// The start of a file, in a buffer that the next call reuses.
static inline char *contents(const char *path, size_t *length) {
    static char bytes[1 << 16];
    int file = OK(open(path, O_RDONLY));
    size_t size = 0;
    for (ssize_t got; (got = OK(read(file, bytes + size, sizeof bytes - 1 - size)));) size += got;
    close(file);
    bytes[size] = 0;
    if (length) *length = size;
    return bytes;
}

// A socket on a free loopback port, whose address it stores.
static inline int bound_socket(int type, struct sockaddr_in *address) {
    int bound = OK(socket(AF_INET, type, 0));
    socklen_t length = sizeof *address;
    memset(address, 0, length);
    address->sin_family = AF_INET;
    address->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    OK(bind(bound, (struct sockaddr *)address, length));
    OK(getsockname(bound, (struct sockaddr *)address, &length));
    return bound;
}

static inline int connected_socket(int type, const struct sockaddr_in *address) {
    int connected = OK(socket(AF_INET, type, 0));
    OK(connect(connected, (const struct sockaddr *)address, sizeof *address));
    return connected;
}

static inline void tcp_pair(int ends[2]) {
    struct sockaddr_in address;
    int listener = bound_socket(SOCK_STREAM, &address);
    OK(listen(listener, 1));
    ends[0] = connected_socket(SOCK_STREAM, &address);
    ends[1] = OK(accept(listener, NULL, NULL));
    close(listener);
}

// A pseudo-terminal: the master, then the slave.
static inline void terminal_pair(int ends[2]) {
    ends[0] = OK(posix_openpt(O_RDWR | O_NOCTTY));
    OK(unlockpt(ends[0]));
    ends[1] = OK(open(ptsname(ends[0]), O_RDWR | O_NOCTTY));
}

// Writes until one more byte would block.
static inline void fill(int descriptor) {
    static char zeros[1 << 16];
    int flags = OK(fcntl(descriptor, F_GETFL));
    OK(fcntl(descriptor, F_SETFL, flags | O_NONBLOCK));
    while (write(descriptor, zeros, sizeof zeros) > 0) {}
    OK(fcntl(descriptor, F_SETFL, flags));
}

static inline char *pages(size_t count, int protection) {
    return (char *)OK(mmap(NULL, count * PAGE, protection, ANONYMOUS, -1, 0));
}

// Shared pages of a file, or anonymous ones if it is -1.
static inline char *shared_pages(size_t count, int file) {
    return (char *)OK(mmap(NULL, count * PAGE, READ_WRITE, MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0), file, 0));
}

// The end of a writable page, which an inaccessible one follows.
static inline char *before_guard(void) {
    char *memory = pages(2, READ_WRITE);
    OK(mprotect(memory + PAGE, PAGE, PROT_NONE));
    return memory + PAGE;
}

// Writes the code of a function that returns `value`.
static inline void emit_return(char *code, int value) {
    code[0] = (char)0xb8;
    memcpy(code + 1, &value, 4);
    code[5] = (char)0xc3;
    __asm__ volatile("" ::: "memory");
}
static inline int call(const void *code) { return ((int (*)(void))code)(); }

// Entry

// A forked child must not inherit buffered output.
__attribute__((constructor)) static void unbuffer(void) { setvbuf(stdout, NULL, _IOLBF, 0); }

static inline void *run_test_and_exit(void *test) {
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    ((void (*)(void))test)();
    exit(0);
}

// With an argument, runs the test in a second thread while the first keeps changing memory.
static inline int run_test(void (*test)(void), bool in_second_thread) {
    if (!in_second_thread) return test(), 0;
    sigset_t all;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    CHECK(pthread_create(&thread, NULL, run_test_and_exit, (void *)test) == 0);
    static volatile unsigned work;
    for (;; sleep_ms(1))
        for (int i = 0; i < 2000; i++) work = work + 1;
}

// Opens the body of a guest that should work in any thread.
#define TEST \
    static void test(void); \
    int main(int count, char **arguments) { return run_test(test, count > 1); } \
    static void test(void)
