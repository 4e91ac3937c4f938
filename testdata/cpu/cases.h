// Each case gets a new allocation of `x`s, in which page 2 starts with the end of a string.
#pragma once

constexpr int PAGE = 4096, PAGES = 8;

struct Case {
  const char *name;
  // The pages that it must read and write, as digits.
  const char *reads, *writes;
  // Whether the results are right.
  bool (*run)(char *memory);
};

extern Case cases[];
extern int case_count;
