/* Linked into each object that `uvmprof-cc --uvmprof-host` makes, so that any linker can link it
 * and it runs without libuvmprof.so. The object's calls of NAME are bent to __uvmprof_cpu_NAME.
 *
 * It is C because it must be one small object that needs no runtime library. */

#define _GNU_SOURCE
#define __NO_STRING_INLINES
#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

/* Calls from this section are not bent. Weak, as a program has many copies. */
#define SHARED __attribute__((weak, visibility("hidden")))
#define HOOK(type, name) SHARED __attribute__((section(".text.uvmprof"))) type __uvmprof_cpu_##name
#define INLINE static inline __attribute__((always_inline))

/* These follow pages.rs and `Interface` in mod.rs. */
enum { READ = 1, WRITE = 2, PAGE_BITS = 12, LEAF_BITS = 18, DIRECTORY_BITS = 17 };
struct interface {
  const uint8_t *const *directory;
  void (*touch)(uintptr_t address, size_t bytes, uint8_t kinds);
};

SHARED struct interface __uvmprof_cpu_runtime;
#define RUNTIME __uvmprof_cpu_runtime
#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)

INLINE void note(const volatile void *pointer, size_t bytes, uint8_t kinds) {
  const uint8_t *const *directory = PEEK(RUNTIME.directory);
  if (!directory) return;
  uintptr_t address = (uintptr_t)pointer, page = address >> PAGE_BITS;
  if (__builtin_expect((address + bytes - 1) >> PAGE_BITS == page, 1)) {
    const uint8_t *leaf = PEEK(directory[(page >> LEAF_BITS) % (1 << DIRECTORY_BITS)]);
    if (!leaf || __builtin_expect(!(PEEK(leaf[page % (1 << LEAF_BITS)]) & kinds), 1)) return;
  }
  RUNTIME.touch(address, bytes, kinds);
}

extern const struct interface *uvmprof_cpu_attach_v1(void) __attribute__((weak));
#pragma weak dlsym
#pragma weak dlerror

HOOK(void, __tsan_init)(void) {
  if (PEEK(RUNTIME.directory)) return;
  const struct interface *(*attach)(void) = uvmprof_cpu_attach_v1;
  /* Some linkers settle a weak symbol for good. Before glibc 2.34, dlsym may be absent too. */
  if (!attach && dlsym && dlerror) {
    attach = dlsym(RTLD_DEFAULT, "uvmprof_cpu_attach_v1");
    if (!attach) dlerror();
  }
  if (!attach) return;
  const struct interface *found = attach();
  RUNTIME.touch = found->touch;
  __atomic_store_n(&RUNTIME.directory, found->directory, __ATOMIC_RELEASE);
}

/* Loads and stores. */

#define ACCESS(name, bytes, kinds) HOOK(void, __tsan_##name)(void *at) { note(at, bytes, kinds); }
#define ACCESSES(n) \
  ACCESS(read##n, n, READ) ACCESS(unaligned_read##n, n, READ) \
  ACCESS(write##n, n, WRITE) ACCESS(unaligned_write##n, n, WRITE)
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ACCESS(vptr_read, 8, READ) ACCESS(vptr_update, 8, WRITE)
HOOK(void, __tsan_read_range)(void *at, size_t bytes) { note(at, bytes, READ); }
HOOK(void, __tsan_write_range)(void *at, size_t bytes) { note(at, bytes, WRITE); }

/* What compilers and libraries tell a real sanitizer. */

#define IGNORED(name) HOOK(long, __tsan_##name)(void) { return 0; }
IGNORED(func_entry) IGNORED(func_exit) IGNORED(ignore_thread_begin) IGNORED(ignore_thread_end)
IGNORED(acquire) IGNORED(release) IGNORED(mutex_create) IGNORED(mutex_destroy)
IGNORED(mutex_pre_lock) IGNORED(mutex_post_lock) IGNORED(mutex_pre_unlock)
IGNORED(mutex_post_unlock) IGNORED(mutex_pre_signal) IGNORED(mutex_post_signal)
IGNORED(mutex_pre_divert) IGNORED(mutex_post_divert)

/* Atomics. The order that was asked for is left unread: the strongest serves for all. */

#define ORDER __ATOMIC_SEQ_CST
HOOK(void, __tsan_atomic_thread_fence)(void) { __atomic_thread_fence(ORDER); }
HOOK(void, __tsan_atomic_signal_fence)(void) {}

#define ATOMIC(type, bits, name, kinds, result, ...) \
  HOOK(type, __tsan_atomic##bits##_##name)(volatile u##bits *at, ##__VA_ARGS__) { \
    note(at, bits / 8, kinds); \
    return result; \
  }
#define UPDATE(bits, name, how, next) \
  ATOMIC(u##bits, bits, name, READ | WRITE, APPLY(bits, how, next), u##bits value)
#define SWAP(expected) __sync_val_compare_and_swap(at, expected, value)
#define SWAP_AND_TELL(bits) ({ u##bits old = *expected, found = SWAP(old); \
                               if (found != old) *expected = found; \
                               found == old; })
#define ATOMICS(bits) \
  ATOMIC(u##bits, bits, load, READ, LOAD) \
  ATOMIC(void, bits, store, WRITE, (void)APPLY(bits, exchange_n, value), u##bits value) \
  UPDATE(bits, exchange, exchange_n, value) \
  UPDATE(bits, fetch_add, fetch_add, old + value) \
  UPDATE(bits, fetch_sub, fetch_sub, old - value) \
  UPDATE(bits, fetch_and, fetch_and, old & value) \
  UPDATE(bits, fetch_or, fetch_or, old | value) \
  UPDATE(bits, fetch_xor, fetch_xor, old ^ value) \
  UPDATE(bits, fetch_nand, fetch_nand, ~(old & value)) \
  ATOMIC(u##bits, bits, compare_exchange_val, READ | WRITE, SWAP(old), u##bits old, u##bits value) \
  ATOMIC(int, bits, compare_exchange_strong, READ | WRITE, SWAP_AND_TELL(bits), \
         u##bits *expected, u##bits value) \
  ATOMIC(int, bits, compare_exchange_weak, READ | WRITE, SWAP_AND_TELL(bits), \
         u##bits *expected, u##bits value)

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef unsigned __int128 u128;

#define LOAD __atomic_load_n(at, ORDER)
#define APPLY(bits, how, next) __atomic_##how(at, value, ORDER)
ATOMICS(8) ATOMICS(16) ATOMICS(32) ATOMICS(64)

/* At this width those built-ins would need libatomic. */
#undef LOAD
#undef APPLY
#define LOAD __sync_val_compare_and_swap(at, 0, 0)
#define APPLY(bits, how, next) \
  ({ u128 old = 0, found; \
     while ((found = __sync_val_compare_and_swap(at, old, next)) != old) old = found; \
     old; })
ATOMICS(128)

/* The C library. Each entry makes the call, and then notes what it did, which may use `result`.
 * A _chk twin takes the same arguments and then the size of the buffer. */

#define LIST(...) __VA_ARGS__
#define CALL_AS(name, real, type, parameters, arguments, effect) \
  extern type real parameters; \
  HOOK(type, name) parameters { \
    type result = (real)arguments; \
    if (PEEK(RUNTIME.directory)) { effect; } \
    return result; \
  }
#define CALL(name, ...) CALL_AS(name, name, __VA_ARGS__)
#define CHECKED(name, type, parameters, arguments, effect) \
  CALL(name, type, parameters, arguments, effect) \
  CALL(__##name##_chk, type, (LIST parameters, size_t room), (LIST arguments, room), effect)

INLINE size_t least(size_t a, size_t b) { return a < b ? a : b; }
INLINE void copied(void *to, const void *from, size_t bytes) {
  note(from, bytes, READ);
  note(to, bytes, WRITE);
}
INLINE size_t string_bytes(const char *text, size_t most) {
  return least(strnlen(text, most) + 1, most);
}
/* `to` ends with what it was given of `from`. */
INLINE void appended(char *to, const char *from, size_t most) {
  size_t added = strnlen(from, most), before = strlen(to) - added;
  note(to, before + 1, READ);
  note(from, least(added + 1, most), READ);
  note(to + before, added + 1, WRITE);
}
/* Up to the first difference, which is all that the result depends on. */
INLINE void compared(const char *a, const char *b, size_t most, int is_text, int differ) {
  size_t same = differ || is_text ? 0 : most;
  while (same < most && a[same] == b[same] && (!is_text || a[same])) same++;
  note(a, same + (same < most), READ);
  note(b, same + (same < most), READ);
}
INLINE void moved(const void *buffer, size_t room, ssize_t result, uint8_t kinds) {
  if (result > 0) note(buffer, least(result, room), kinds);
}
INLINE void moved_parts(const struct iovec *parts, size_t count, ssize_t result, uint8_t kinds) {
  for (size_t i = 0; i < count && result > 0; result -= parts[i++].iov_len)
    moved(parts[i].iov_base, parts[i].iov_len, result, kinds);
}

#define COPY void *, (void *to, const void *from, size_t n), (to, from, n), copied(to, from, n)
#define FILL void *, (void *to, int value, size_t n), (to, value, n), note(to, n, WRITE)
#define COMPARE int, (const void *a, const void *b, size_t n), (a, b, n), compared(a, b, n, 0, result)
#define STRING_COPY char *, (char *to, const char *from), (to, from), copied(to, from, strlen(to) + 1)
#define BOUNDED char *, (char *to, const char *from, size_t n), (to, from, n)
#define EXPAND(macro, ...) macro(__VA_ARGS__)

EXPAND(CHECKED, memcpy, COPY) EXPAND(CHECKED, memmove, COPY) EXPAND(CHECKED, mempcpy, COPY)
EXPAND(CHECKED, memset, FILL) CALL(memcmp, COMPARE) CALL(bcmp, COMPARE)
EXPAND(CALL_AS, __tsan_memcpy, memcpy, COPY)
EXPAND(CALL_AS, __tsan_memmove, memmove, COPY) EXPAND(CALL_AS, __tsan_memset, memset, FILL)
EXPAND(CHECKED, strcpy, STRING_COPY) EXPAND(CHECKED, stpcpy, STRING_COPY)
EXPAND(CHECKED, strncpy, BOUNDED, note(from, string_bytes(from, n), READ); note(to, n, WRITE))
EXPAND(CHECKED, strncat, BOUNDED, appended(to, from, n))
CHECKED(strcat, char *, (char *to, const char *from), (to, from), appended(to, from, SIZE_MAX / 2))
CALL(strlen, size_t, (const char *text), (text), note(text, result + 1, READ))
CALL(strnlen, size_t, (const char *text, size_t n), (text, n), note(text, least(result + 1, n), READ))
CALL(strdup, char *, (const char *text), (text), note(text, strlen(text) + 1, READ))
CALL(strcmp, int, (const char *a, const char *b), (a, b), compared(a, b, SIZE_MAX, 1, result))
CALL(strncmp, int, (const char *a, const char *b, size_t n), (a, b, n), compared(a, b, n, 1, result))
CALL(memchr, void *, (const void *in, int c, size_t n), (in, c, n),
     note(in, result ? (size_t)((char *)result - (char *)in) + 1 : n, READ))
CALL(strchr, char *, (const char *in, int c), (in, c),
     note(in, (result ? (size_t)(result - in) : strlen(in)) + 1, READ))
CALL(strrchr, char *, (const char *in, int c), (in, c), note(in, strlen(in) + 1, READ))
CALL(strstr, char *, (const char *in, const char *part), (in, part),
     note(in, result ? result - in + strlen(part) : strlen(in) + 1, READ);
     note(part, strlen(part) + 1, READ))
HOOK(void, bzero)(void *to, size_t n) { note(memset(to, 0, n), n, WRITE); }

#define FILLED moved(to, n, result, WRITE)
#define SENT moved(from, n, result, READ)
#define READ_AT ssize_t, (int file, void *to, size_t n, off_t at), (file, to, n, at), FILLED
#define WRITE_AT ssize_t, (int file, const void *from, size_t n, off_t at), (file, from, n, at), SENT
#define PARTS(kinds) \
  ssize_t, (int file, const struct iovec *parts, int n), (file, parts, n), \
  moved_parts(parts, n, result, kinds)
#define PARTS_AT(kinds) \
  ssize_t, (int file, const struct iovec *parts, int n, off_t at), (file, parts, n, at), \
  moved_parts(parts, n, result, kinds)

CHECKED(read, ssize_t, (int file, void *to, size_t n), (file, to, n), FILLED)
CALL(write, ssize_t, (int file, const void *from, size_t n), (file, from, n), SENT)
EXPAND(CHECKED, pread, READ_AT) EXPAND(CHECKED, pread64, READ_AT)
CALL(pwrite, WRITE_AT) CALL(pwrite64, WRITE_AT)
CALL(readv, PARTS(WRITE)) CALL(preadv, PARTS_AT(WRITE)) CALL(preadv64, PARTS_AT(WRITE))
CALL(writev, PARTS(READ)) CALL(pwritev, PARTS_AT(READ)) CALL(pwritev64, PARTS_AT(READ))

CALL(recv, ssize_t, (int file, void *to, size_t n, int flags), (file, to, n, flags), FILLED)
CALL(__recv_chk, ssize_t, (int file, void *to, size_t n, size_t room, int flags),
     (file, to, n, room, flags), FILLED)
CALL(recvfrom, ssize_t, (int file, void *to, size_t n, int flags, __SOCKADDR_ARG peer, socklen_t *size),
     (file, to, n, flags, peer, size), FILLED)
CALL(__recvfrom_chk, ssize_t, (int file, void *to, size_t n, size_t room, int flags, void *peer, socklen_t *size),
     (file, to, n, room, flags, peer, size), FILLED)
CALL(recvmsg, ssize_t, (int file, struct msghdr *message, int flags), (file, message, flags),
     if (result > 0) moved_parts(message->msg_iov, message->msg_iovlen, result, WRITE))
CALL(send, ssize_t, (int file, const void *from, size_t n, int flags), (file, from, n, flags), SENT)
CALL(sendto, ssize_t, (int file, const void *from, size_t n, int flags, __CONST_SOCKADDR_ARG peer, socklen_t size),
     (file, from, n, flags, peer, size), SENT)
CALL(sendmsg, ssize_t, (int file, const struct msghdr *message, int flags), (file, message, flags),
     if (result > 0) moved_parts(message->msg_iov, message->msg_iovlen, result, READ))

#undef fread_unlocked
#undef fwrite_unlocked
#define ITEMS_IN note(to, result * size, WRITE)
#define STREAM(suffix) \
  CALL(fread##suffix, size_t, (void *to, size_t size, size_t n, FILE *file), (to, size, n, file), ITEMS_IN) \
  CALL(__fread##suffix##_chk, size_t, (void *to, size_t room, size_t size, size_t n, FILE *file), \
       (to, room, size, n, file), ITEMS_IN) \
  CALL(fwrite##suffix, size_t, (const void *from, size_t size, size_t n, FILE *file), \
       (from, size, n, file), note(from, result * size, READ))
STREAM() STREAM(_unlocked)
#define LINE_IN if (result) note(to, strlen(to) + 1, WRITE)
CALL(fgets, char *, (char *to, int n, FILE *file), (to, n, file), LINE_IN)
CALL(__fgets_chk, char *, (char *to, size_t room, int n, FILE *file), (to, room, n, file), LINE_IN)
CALL(fputs, int, (const char *text, FILE *file), (text, file), note(text, strlen(text) + 1, READ))
CALL(puts, int, (const char *text), (text), note(text, strlen(text) + 1, READ))

/* Formatted input. The first byte of each item stands for it. */

#define SCAN(name, real, parameters, ...) \
  HOOK(int, name)(LIST parameters, ...) { \
    va_list items, again; \
    va_start(items, format); \
    va_copy(again, items); \
    int result = real(__VA_ARGS__, format, items); \
    for (int i = 0; i < result; i++) note(va_arg(again, void *), 1, WRITE); \
    va_end(again); \
    va_end(items); \
    return result; \
  }
#define SCANS(prefix, dialect, attributes) \
  attributes int dialect##_file(FILE *, const char *, va_list) __asm__(#prefix "vfscanf"); \
  attributes int dialect##_text(const char *, const char *, va_list) __asm__(#prefix "vsscanf"); \
  SCAN(prefix##scanf, PICK(dialect, file), (const char *format), stdin) \
  SCAN(prefix##fscanf, PICK(dialect, file), (FILE *file, const char *format), file) \
  SCAN(prefix##sscanf, PICK(dialect, text), (const char *text, const char *format), text)
#define PICK(dialect, source) dialect##_##source
SCANS(, gnu, extern) SCANS(__isoc99_, c99, extern)
/* These came with glibc 2.38. */
#undef PICK
#define PICK(dialect, source) (c23_##source ? c23_##source : c99_##source)
SCANS(__isoc23_, c23, __attribute__((weak)))

/* libstdc++'s streams. Weak, as only an object that calls them is sure to be linked with them. */

struct istream { void *vtable; long gcount; };
#define MEMBER(name, parameters, arguments, effect) \
  __attribute__((weak)) void *name parameters; \
  CALL(name, void *, parameters, arguments, effect)
MEMBER(_ZNSi4readEPcl, (struct istream *in, char *to, long n), (in, to, n), note(to, in->gcount, WRITE))
MEMBER(_ZNSo5writeEPKcl, (void *out, const char *from, long n), (out, from, n), moved(from, n, n, READ))
#define EXTRACT(name) MEMBER(name, (void *in, void *to), (in, to), note(to, 1, WRITE))
#define EXTRACT_AS(type) EXTRACT(_ZNSi10_M_extractI##type##EERSiRT_) EXTRACT(_ZNSirsER##type)
EXTRACT(_ZNSirsERs) EXTRACT(_ZNSirsERi) EXTRACT_AS(t) EXTRACT_AS(j) EXTRACT_AS(l) EXTRACT_AS(m)
EXTRACT_AS(x) EXTRACT_AS(y) EXTRACT_AS(f) EXTRACT_AS(d)
