// Linked into what uvmprof-cc links, which then needs no library that its plain build does not.
//
// RECORDER is the path of libuvmprof.so, for a program. RUNTIME_FUNCTIONS lists the functions of
// NVIDIA's static runtime, if that is linked in, and RUNTIME_VERSION is their symbol version.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef RECORDER

// Only the loader can put a library ahead of the C library, and a program that names one does not
// start without it. So the program starts again with ours preloaded, before any constructor runs.

#define NAME "libuvmprof.so"
#define PRELOAD "LD_PRELOAD="
// The last variable of the second start. Its value is the LD_PRELOAD entry of the first, if any.
#define RESTARTED "_UVMPROF_RESTARTED="

struct loaded {
  int recorder, valgrind;
  // It insists on being first.
  const char *sanitizer;
};

static int note(struct dl_phdr_info *object, size_t bytes, void *found) {
  struct loaded *loaded = found;
  const char *slash = strrchr(object->dlpi_name, '/');
  const char *name = slash ? slash + 1 : object->dlpi_name;
  (void)bytes;
  loaded->recorder |= !strcmp(name, NAME);
  loaded->valgrind |= !!strstr(name, "vgpreload");
  if (strstr(name, "libasan.") || strstr(name, "libclang_rt.asan")) loaded->sanitizer = object->dlpi_name;
  return 0;
}

static int starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

// By the name that it was started with, which `ps` shows, unless that is a script's.
static const char *own_path(void) {
  const char *given = (const char *)getauxval(AT_EXECFN), *own = "/proc/self/exe"; // NOLINT(performance-no-int-to-ptr)
  struct stat named, running;
  if (stat(own, &running)) return given;
  return !stat(given, &named) && named.st_dev == running.st_dev && named.st_ino == running.st_ino ? given : own;
}

static void restart(char **arguments, char **variables, size_t count, const char *sanitizer) {
  char *changed[count + 3], **next = changed;
  const char *theirs = "";
  for (; *variables; variables++) {
    if (starts_with(*variables, PRELOAD)) theirs = *variables;
    else *next++ = *variables;
  }
  char preload[sizeof PRELOAD RECORDER "::" + strlen(sanitizer) + strlen(theirs)];
  char restarted[sizeof RESTARTED + strlen(theirs)];
  // A space would split the path, so then the run path leads to it.
  const char *ours = strchr(RECORDER, ' ') ? NAME : RECORDER;
  (void)snprintf(preload, sizeof preload, PRELOAD "%s:%s:%s", sanitizer, ours, *theirs ? theirs + strlen(PRELOAD) : "");
  (void)snprintf(restarted, sizeof restarted, RESTARTED "%s", theirs);
  next[0] = preload, next[1] = restarted, next[2] = NULL;
  execve(own_path(), arguments, changed);
}

static void start(int argument_count, char **arguments, char **variables) {
  size_t count = 0;
  (void)argument_count;
  while (variables[count]) count++;
  if (count >= 2 && starts_with(variables[count - 1], RESTARTED)) {
    char *theirs = variables[count - 1] + strlen(RESTARTED);
    variables[count - 2] = *theirs ? theirs : NULL;
    variables[count - 1] = NULL;
    return;
  }
  struct loaded loaded = {0, 0, ""};
  dl_iterate_phdr(note, &loaded);
  if (loaded.recorder) return;
  const char *line = "uvmprof: not recording: " RECORDER " is not there; start this program with `uvmprof run`\n";
  if (!access(RECORDER, R_OK)) {
    // With no base, the loader was run as the program.
    if (getauxval(AT_BASE) && !getauxval(AT_SECURE) && !loaded.valgrind)
      restart(arguments, variables, count, loaded.sanitizer);
    line = "uvmprof: not recording: " NAME " cannot be loaded this way; start this program with `uvmprof run`\n";
  }
  (void)!write(STDERR_FILENO, line, strlen(line));
}

__attribute__((used, section(".preinit_array"))) static void (*starter)(int, char **, char **) = start;

#endif
#ifdef RUNTIME_FUNCTIONS

// NVIDIA's runtime refuses virtual GPUs, and nothing can stand in for a static library. So the
// linker's --wrap sends each call through a pointer, which a virtual runtime takes over.

#define FORWARD(name)                                                                     \
  void __real_##name(void);                                                               \
  __attribute__((used)) static void *to_##name = (void *)__real_##name;                   \
  __asm__(".pushsection .text\n.weak __wrap_" #name "\n.hidden __wrap_" #name "\n"        \
          ".type __wrap_" #name ", @function\n"                                           \
          "__wrap_" #name ": endbr64\njmp *to_" #name "(%rip)\n.popsection");
RUNTIME_FUNCTIONS(FORWARD)

static int take_over(void **pointer, const char *name) {
  void *found = dlvsym(RTLD_DEFAULT, name, RUNTIME_VERSION);
  if (found) *pointer = found;
  // The program might take the failure for its own.
  else dlerror();
  return !!found;
}

static void choose_runtime(void) {
  void *marker = NULL;
  if (!take_over(&marker, "__cudaIsVirtual")) return;
#define TAKE_OVER(name) take_over(&to_##name, #name);
  RUNTIME_FUNCTIONS(TAKE_OVER)
}

// Before the constructors that register device code.
__attribute__((used, section(".init_array.00001"))) static void (*chooser)(void) = choose_runtime;

#endif
