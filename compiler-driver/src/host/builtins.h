/* GCC expands these built-ins after it has instrumented the code, and -fno-builtin does not stop
 * it. The C++ library and _FORTIFY_SOURCE use them, so here they become ordinary calls. */
#pragma GCC system_header
#ifndef __ASSEMBLER__
#ifdef __cplusplus
extern "C" {
#endif

#define UVMPROF_DECLARE(type, name, ...) \
  type __uvmprof_##name(__VA_ARGS__) __asm__(#name) __attribute__((__nothrow__)); \
  type __uvmprof_##name##_chk(__VA_ARGS__, __SIZE_TYPE__) __asm__("__" #name "_chk") \
      __attribute__((__nothrow__));
UVMPROF_DECLARE(void *, memcpy, void *, const void *, __SIZE_TYPE__)
UVMPROF_DECLARE(void *, memmove, void *, const void *, __SIZE_TYPE__)
UVMPROF_DECLARE(void *, mempcpy, void *, const void *, __SIZE_TYPE__)
UVMPROF_DECLARE(void *, memset, void *, int, __SIZE_TYPE__)
UVMPROF_DECLARE(int, memcmp, const void *, const void *, __SIZE_TYPE__)
UVMPROF_DECLARE(char *, strcpy, char *, const char *)
UVMPROF_DECLARE(char *, stpcpy, char *, const char *)
UVMPROF_DECLARE(char *, strcat, char *, const char *)
UVMPROF_DECLARE(char *, strncpy, char *, const char *, __SIZE_TYPE__)
UVMPROF_DECLARE(char *, strncat, char *, const char *, __SIZE_TYPE__)
UVMPROF_DECLARE(char *, strstr, const char *, const char *)
#undef UVMPROF_DECLARE

#ifdef __cplusplus
}
/* The built-in is allowed in constant expressions. */
#define UVMPROF_CALL(name, ...) \
  (__builtin_is_constant_evaluated() ? __builtin_##name(__VA_ARGS__) : __uvmprof_##name(__VA_ARGS__))
#else
#define UVMPROF_CALL(name, ...) __uvmprof_##name(__VA_ARGS__)
#endif

#define __builtin_memcmp(...) UVMPROF_CALL(memcmp, __VA_ARGS__)
#define __builtin_strstr(...) UVMPROF_CALL(strstr, __VA_ARGS__)
#define __builtin_memcpy(...) __uvmprof_memcpy(__VA_ARGS__)
#define __builtin_memmove(...) __uvmprof_memmove(__VA_ARGS__)
#define __builtin_memset(...) __uvmprof_memset(__VA_ARGS__)
#define __builtin___memcpy_chk(...) __uvmprof_memcpy_chk(__VA_ARGS__)
#define __builtin___memmove_chk(...) __uvmprof_memmove_chk(__VA_ARGS__)
#define __builtin___mempcpy_chk(...) __uvmprof_mempcpy_chk(__VA_ARGS__)
#define __builtin___memset_chk(...) __uvmprof_memset_chk(__VA_ARGS__)
#define __builtin___strcpy_chk(...) __uvmprof_strcpy_chk(__VA_ARGS__)
#define __builtin___stpcpy_chk(...) __uvmprof_stpcpy_chk(__VA_ARGS__)
#define __builtin___strcat_chk(...) __uvmprof_strcat_chk(__VA_ARGS__)
#define __builtin___strncpy_chk(...) __uvmprof_strncpy_chk(__VA_ARGS__)
#define __builtin___strncat_chk(...) __uvmprof_strncat_chk(__VA_ARGS__)
#endif
