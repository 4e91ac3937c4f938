// Preloaded by the hardware check. Prints the stack of a thread that crashes, and on SIGURG those
// of all threads. Each frame is a line "backtrace OFFSET FILE".
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_FRAMES = 48, LONGEST_LINE = 300 };

static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
enum { CRASHES = sizeof crashes / sizeof *crashes };

// uvmprof's threads block every signal, and would so crash without a word.
int pthread_sigmask(int how, const sigset_t *signals, sigset_t *before) {
  sigset_t kept;
  if (signals && how != SIG_UNBLOCK) {
    kept = *signals, signals = &kept;
    sigdelset(&kept, SIGURG);
    for (int at = 0; at < CRASHES; at++) sigdelset(&kept, crashes[at]);
  }
  return sigprocmask(how, signals, before) ? errno : 0;
}

// NOLINTBEGIN(bugprone-signal-handler): the process is lost anyway, and is killed if this hangs.
static void print_stack(int number) {
  void *frames[MAX_FRAMES];
  char text[(MAX_FRAMES + 1) * LONGEST_LINE], *end = text;
  int count = backtrace(frames, MAX_FRAMES);
  end += snprintf(end, LONGEST_LINE, "\nbacktrace of thread %ld at signal %d\n", syscall(SYS_gettid), number);
  // The first two are ours.
  for (int at = 2; at < count; at++) {
    Dl_info symbol;
    struct link_map *object = NULL;
    if (!dladdr1(frames[at], &symbol, (void **)&object, RTLD_DL_LINKMAP)) continue;
    const char *file = object->l_name[0] ? object->l_name : (const char *)getauxval(AT_EXECFN);
    end += snprintf(end, LONGEST_LINE, "backtrace %zx %.256s\n", (size_t)frames[at] - object->l_addr, file);
  }
  // In one piece, as other threads print too.
  if (write(STDERR_FILENO, text, end - text) < 0) return;
}
// NOLINTEND(bugprone-signal-handler)

static void on_crash(int number) {
  print_stack(number);
  signal(number, SIG_DFL);
  raise(number);
}

static void on_request(int number, siginfo_t *sent, void *context) {
  print_stack(number);
  DIR *threads = sent->si_code == SI_TKILL ? NULL : opendir("/proc/self/task");
  for (struct dirent *entry; threads && (entry = readdir(threads));) {
    long thread = strtol(entry->d_name, NULL, 10);
    if (thread && thread != syscall(SYS_gettid)) syscall(SYS_tgkill, getpid(), thread, number);
  }
}

__attribute__((constructor)) static void install(void) {
  void *frame;
  backtrace(&frame, 1);  // It loads its unwinder the first time.
  for (int at = 0; at < CRASHES; at++) signal(crashes[at], on_crash);
  sigaction(SIGURG, &(struct sigaction){.sa_sigaction = on_request, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
}
