// What the assertions in headers.rs ask of NVIDIA's types.
#define __CUDA_API_VERSION_INTERNAL
#include <cudaProfilerTypedefs.h>
#include <cudaTypedefs.h>

#include <cstddef>
#include <tuple>
#include <type_traits>

template <class Function> struct Signature;
template <class... Each> struct Signature<CUresult (*)(Each...)> {
  static constexpr std::size_t count = sizeof...(Each);
  template <std::size_t At> using Parameter = std::tuple_element_t<At, std::tuple<Each...>>;
};

// Zero for what has no size: void, a function, or the structure behind a handle.
template <class T, class = void> constexpr std::size_t bytes = 0;
template <class T> constexpr std::size_t bytes<T, std::void_t<decltype(sizeof(T))>> = sizeof(T);

template <class T> constexpr bool is_value(std::size_t size) {
  return sizeof(T) == size && !std::is_floating_point_v<T>;
}

// A size of zero, on either side, stands for any.
template <class T> constexpr bool points_to(std::size_t size, bool is_written) {
  using Target = std::remove_pointer_t<T>;
  return std::is_pointer_v<T> && !(is_written && std::is_const_v<Target>) &&
         (size == 0 || bytes<Target> == 0 || bytes<Target> == size);
}
