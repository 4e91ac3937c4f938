// Every way in which the CPU is recorded, with the exact pages.
#include "cases.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <thread>

#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

Case cases[100];
int case_count;

#define CASE(name, reads, writes) \
  static bool run_##name(char *p); \
  static const Case listed_##name = cases[case_count++] = {#name, reads, writes, run_##name}; \
  static bool run_##name(char *p)

// Under _FORTIFY_SOURCE, a buffer of a known size and a count that is not select a _chk function.
__attribute__((noinline, alloc_size(2))) static char *sized(char *p, size_t) {
  asm volatile("" : "+r"(p));
  return p;
}
static volatile size_t two = 2, unknown_page = PAGE;
static char local[PAGES * PAGE];

// The last byte of a page, so that two bytes span two pages.
#define EDGE(page) (p + (page + 1) * PAGE - 1)
#define SIZED_EDGE(page) sized(EDGE(page), PAGE)

// A file that holds `bytes` bytes, and is at its start.
static FILE *file_of(size_t bytes) {
  FILE *file = tmpfile();
  memset(local, 'f', bytes);
  fwrite(local, 1, bytes, file);
  rewind(file);
  return file;
}

struct Sockets {
  int ends[2];
  explicit Sockets(const char *sent = nullptr) {
    if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) || (sent && write(ends[1], sent, strlen(sent)) < 0)) abort();
  }
};

CASE(nothing, "", "") { return p; }
CASE(fill, "", "123") { for (int i = PAGE; i < 4 * PAGE; i++) p[i] = i; return true; }
CASE(zero, "", "45") { for (int i = PAGE; i < 3 * PAGE / 2; i++) ((int *)p)[i] = 0; return true; }
CASE(sum, "67", "") {
  int sum = 0;
  for (int i = 6 * PAGE; i < 8 * PAGE; i++) sum += p[i];
  return sum == 2 * PAGE * 'x';
}
CASE(update, "0246", "0246") { for (int i = 0; i < PAGES; i += 2) p[i * PAGE + 1]++; return true; }
CASE(straddle, "01", "34") {
  struct __attribute__((packed)) Loose { uint64_t value; };
  ((Loose *)EDGE(3))->value = ((Loose *)EDGE(0))->value;
  return true;
}
CASE(aggregate, "01", "456") {
  struct Large { char bytes[PAGE + 2]; };
  *(Large *)EDGE(4) = *(Large *)p;
  return true;
}
struct Shape { virtual int sides() { return 4; } };
CASE(virtual_call, "5", "5") {
  Shape *shape = new (p + 5 * PAGE) Shape;
  asm volatile("" : "+r"(shape) : : "memory");
  return shape->sides() == 4;
}

CASE(threads, "7", "01237") {
  auto count = (std::atomic<int> *)(p + 7 * PAGE);
  count->store(0);
  std::thread threads[4];
  for (int t = 0; t < 4; t++)
    threads[t] = std::thread([=] { for (int i = 0; i < PAGE; i++) p[t * PAGE + i] = ++*count; });
  for (auto &thread : threads) thread.join();
  return *count == 4 * PAGE;
}
CASE(signal_handler, "", "3") {
  static char *volatile target;
  target = p + 3 * PAGE;
  signal(SIGUSR1, [](int) { *target = 1; });
  return !raise(SIGUSR1);
}

template <class T> static bool atomics_work(char *p) {
  constexpr int ANY = __ATOMIC_RELAXED;
  T *at = (T *)p, expected = 1;
  __atomic_store_n(at, 12, ANY);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  return __atomic_fetch_add(at, 3, ANY) == 12 && __atomic_fetch_sub(at, 1, ANY) == 15 &&
         __atomic_fetch_and(at, 7, ANY) == 14 && __atomic_fetch_or(at, 3, ANY) == 6 &&
         __atomic_fetch_xor(at, 2, ANY) == 7 && __atomic_fetch_nand(at, 4, ANY) == 5 &&
         __atomic_exchange_n(at, 9, ANY) == T(~T(4)) &&
         !__atomic_compare_exchange_n(at, &expected, 2, false, ANY, ANY) && expected == 9 &&
         __atomic_compare_exchange_n(at, &expected, 2, false, ANY, ANY) &&
         __sync_val_compare_and_swap(at, 2, 3) == 2 && __atomic_load_n(at, ANY) == 3;
}
CASE(atomics, "01234", "01234") {
  return atomics_work<uint8_t>(p) && atomics_work<uint16_t>(p + PAGE) && atomics_work<uint32_t>(p + 2 * PAGE) &&
         atomics_work<uint64_t>(p + 3 * PAGE) && atomics_work<unsigned __int128>(p + 4 * PAGE);
}
CASE(atomic_load_and_store, "0", "1") {
  __atomic_store_n(p + PAGE, __atomic_load_n(p, __ATOMIC_ACQUIRE), __ATOMIC_RELEASE);
  return true;
}

CASE(memcpy, "01", "456") { return memcpy(EDGE(4), p, unknown_page + 2) == EDGE(4); }
CASE(small_memcpy, "01", "45") { return memcpy(EDGE(4), EDGE(0), 24); }
CASE(empty_memcpy, "", "") { return memcpy(p + 9, p + PAGE + 9, two - 2); }
CASE(checked_memcpy, "01", "45") { return memcpy(SIZED_EDGE(4), EDGE(0), two); }
CASE(memmove, "01", "12") { return memmove(SIZED_EDGE(1), EDGE(0), two); }
CASE(mempcpy, "01", "45") { return mempcpy(SIZED_EDGE(4), EDGE(0), two) == EDGE(4) + 2; }
CASE(memset, "", "01234567") { return memset(p, 1, PAGES * PAGE); }
CASE(small_memset, "", "34") { return memset(EDGE(3), 0, 40); }
CASE(checked_memset, "", "34") { return memset(SIZED_EDGE(3), 0, two); }
CASE(bzero, "", "34") { bzero(EDGE(3), 40); return true; }
CASE(standard_copy, "01", "45") { return std::copy(EDGE(0), EDGE(0) + 24, EDGE(4)); }
CASE(standard_fill, "", "45") { std::fill(EDGE(4), EDGE(4) + 24, 'y'); return true; }
CASE(standard_equal, "0145", "") { return std::equal(EDGE(0), EDGE(0) + 16, EDGE(4)); }
CASE(memcmp, "1245", "") { return memcmp(EDGE(1), EDGE(4), 3 * PAGE) < 0; }
CASE(memchr, "012", "") { return memchr(p, 0, PAGES * PAGE) == p + 2 * PAGE; }

CASE(strlen, "012", "") { return strlen(p) == 2 * PAGE; }
CASE(empty_string, "2", "") { return strlen(p + 2 * PAGE) == 0; }
CASE(short_memchr, "3", "") { return memchr(p + 3 * PAGE, 'x', 1); }
CASE(strnlen, "0", "") { return strnlen(p, PAGE) == PAGE; }
CASE(strchr, "12", "") { return !strchr(EDGE(1), 'y') && !strrchr(EDGE(1), 'y'); }
CASE(strstr, "0", "") { return strstr(p, "xx") == p; }
CASE(strdup, "12", "") { return strdup(EDGE(1))[0] == 'x'; }
CASE(strcmp, "12", "") { return !strcmp(EDGE(1), "x"); }
CASE(strncmp, "013", "") { return !strncmp(EDGE(0), p + 3 * PAGE, 2); }
CASE(strcpy, "12", "45") { return strcpy(EDGE(4), EDGE(1)); }
CASE(literal_strcpy, "", "45") { return strcpy(EDGE(4), "a literal"); }
CASE(stpcpy, "12", "45") { return stpcpy(SIZED_EDGE(4), EDGE(1)) == EDGE(4) + 1; }
CASE(strncpy, "12", "456") { return strncpy(EDGE(4), EDGE(1), unknown_page + 2); }
CASE(strcat, "012", "2") { return strcat(p, "y"); }
CASE(strncat, "125", "2") { return strncat(SIZED_EDGE(1), p + 5 * PAGE, two); }

CASE(whole_read, "01234567", "01234567") {
  return read(fileno(file_of(sizeof local)), p, sizeof local) == sizeof local && !memcmp(p, local, sizeof local);
}
CASE(short_read, "", "01") { return read(fileno(file_of(PAGE + 1)), p, PAGES * PAGE) == PAGE + 1; }
CASE(failed_read, "", "") { return read(-1, p, PAGE) == -1 && errno == EBADF; }
CASE(checked_read, "", "34") { return read(fileno(file_of(9)), SIZED_EDGE(3), two) == 2; }
CASE(pread, "", "34") { return pread(fileno(file_of(9)), SIZED_EDGE(3), unknown_page, 7) == 2; }
CASE(readv, "", "13") {
  iovec parts[] = {{p + PAGE, PAGE}, {p + 3 * PAGE, 2 * PAGE}, {p + 7 * PAGE, PAGE}};
  return readv(fileno(file_of(PAGE + 1)), parts, 3) == PAGE + 1;
}
CASE(fread, "", "01") { return fread(p, 4, 2 * PAGE, file_of(2 * PAGE)) == PAGE / 2; }
CASE(checked_fread, "", "34") { return fread(SIZED_EDGE(3), 1, two, file_of(9)) == 2; }
CASE(fgets, "", "34") { return fgets(SIZED_EDGE(3), unknown_page, file_of(1)); }
CASE(recv, "", "34") { return recv(Sockets("ab").ends[0], SIZED_EDGE(3), unknown_page, 0) == 2; }
CASE(truncated_recv, "", "3") { return recv(Sockets("ab").ends[0], EDGE(3), 1, MSG_TRUNC) == 2; }
CASE(recvfrom, "", "34") { return recvfrom(Sockets("ab").ends[0], EDGE(3), 2 * PAGE, 0, nullptr, nullptr) == 2; }

CASE(whole_write, "34567", "") {
  int file = fileno(file_of(0));
  return write(file, p + 3 * PAGE, 5 * PAGE) == 5 * PAGE && pread(file, local, sizeof local, 0) == 5 * PAGE &&
         std::count(local, local + 5 * PAGE, 'x') == 5 * PAGE;
}
CASE(pwrite, "34", "") { return pwrite(fileno(file_of(0)), EDGE(3), 2, 5) == 2; }
CASE(writev, "156", "") {
  iovec parts[] = {{p + PAGE, PAGE}, {EDGE(5), 2}};
  return writev(fileno(file_of(0)), parts, 2) == PAGE + 2;
}
CASE(fwrite, "345", "") { return fwrite(EDGE(3), 2, PAGE, file_of(0)) == PAGE; }
CASE(fputs, "12", "") { return fputs(EDGE(1), file_of(0)) >= 0; }
CASE(send, "34", "") { return send(Sockets().ends[0], EDGE(3), 2, 0) == 2; }
CASE(messages, "01", "56") {
  Sockets sockets;
  iovec from = {EDGE(0), 2}, to = {EDGE(5), PAGE + 2};
  msghdr out = {}, in = {};
  out.msg_iov = &from, in.msg_iov = &to, out.msg_iovlen = in.msg_iovlen = 1;
  return sendmsg(sockets.ends[0], &out, 0) == 2 && recvmsg(sockets.ends[1], &in, 0) == 2;
}

CASE(sscanf, "", "13") { return sscanf("1 2 x", "%d %f %d", (int *)(p + PAGE), (float *)(p + 3 * PAGE), (int *)p) == 2; }
CASE(fscanf, "", "4") { return fscanf(file_of(1), "%c", p + 4 * PAGE) == 1; }
CASE(stream_read, "", "34") { return std::istringstream("ab").read(EDGE(3), 3 * PAGE).gcount() == 2; }
CASE(stream_write, "34", "") { return std::ostringstream().write(EDGE(3), 2).good(); }
CASE(stream_numbers, "", "15") {
  std::istringstream in("1 2.5 ");
  return (in >> *(int *)(p + PAGE) >> *(double *)(p + 5 * PAGE)).good();
}
