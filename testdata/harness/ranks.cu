// One rank of a ring. Each shares memory with the next, by IPC handles and by a descriptor.
// The launcher gives it its rank and one GPU. The ranks meet through sockets in the current folder.
#include "../programs/support.h"
#include <cstring>
#include <cuda.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define DRIVER(call) EXPECT((call) == CUDA_SUCCESS)

constexpr size_t GRANULE_BYTES = 2 << 20;
constexpr int FIELD_PAGES = 300;

// Each thread takes one word of one page.
__global__ void fill(int *words, int first_page, int value) {
  words[(first_page + threadIdx.x) * WORDS_PER_PAGE] = value;
}

__global__ void require(const int *words, int first_page, int value) {
  if (words[(first_page + threadIdx.x) * WORDS_PER_PAGE] != value) __trap();
}

struct Handles {
  cudaIpcMemHandle_t field, small;
  cudaIpcEventHandle_t filled;
};

class Ring {
  int to_next, from_previous;

  static sockaddr_un address_of(int rank) {
    sockaddr_un address{AF_UNIX, {}};
    snprintf(address.sun_path, sizeof address.sun_path, "socket%d", rank);
    return address;
  }

public:
  Ring(int rank, int ranks) : to_next(socket(AF_UNIX, SOCK_SEQPACKET, 0)) {
    const sockaddr_un own = address_of(rank), next = address_of((rank + 1) % ranks);
    const int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    EXPECT(listener >= 0 && to_next >= 0);
    EXPECT(bind(listener, (const sockaddr *)&own, sizeof own) == 0 && listen(listener, 1) == 0);
    while (connect(to_next, (const sockaddr *)&next, sizeof next) != 0) usleep(1000);
    from_previous = accept(listener, nullptr, nullptr);
    unlink(own.sun_path);
  }

  // Sends both to the next rank, and replaces them with those of the previous one.
  void exchange(Handles &handles, int &descriptor) const {
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    iovec data{&handles, sizeof handles};
    msghdr message{nullptr, 0, &data, 1, control, sizeof control, 0};
    auto *rights = (cmsghdr *)control;
    *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &descriptor, sizeof(int));
    EXPECT(sendmsg(to_next, &message, 0) == sizeof handles);
    close(descriptor);
    EXPECT(recvmsg(from_previous, &message, 0) == sizeof handles);
    memcpy(&descriptor, CMSG_DATA(rights), sizeof(int));
  }

  // Returns once the next rank has come as far.
  void wait_for_next() const {
    char token = 0;
    EXPECT(write(from_previous, &token, 1) == 1 && read(to_next, &token, 1) == 1);
  }
};

static int *map(CUmemGenericAllocationHandle memory) {
  CUdeviceptr address = 0;
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  DRIVER(cuMemAddressReserve(&address, GRANULE_BYTES, 0, 0, 0));
  DRIVER(cuMemMap(address, GRANULE_BYTES, 0, memory, 0));
  DRIVER(cuMemSetAccess(address, GRANULE_BYTES, &access, 1));
  return (int *)address;
}

static int *allocate(size_t bytes) {
  int *words = nullptr;
  CHECK(cudaMalloc(&words, bytes));
  return words;
}

static int *open(cudaIpcMemHandle_t handle) {
  void *words = nullptr;
  CHECK(cudaIpcOpenMemHandle(&words, handle, cudaIpcMemLazyEnablePeerAccess));
  return (int *)words;
}

static int number_in(const char *variable) {
  const char *text = getenv(variable);
  EXPECT(text != nullptr);
  return atoi(text);
}

int main() {
  const int rank = number_in("OMPI_COMM_WORLD_RANK"), ranks = number_in("OMPI_COMM_WORLD_SIZE");
  const int previous = (rank + ranks - 1) % ranks;
  const Ring ring(rank, ranks);
  EXPECT(count_gpus() == 1);

  // The small allocation starts inside the padding's page.
  int *field = allocate(FIELD_PAGES * PAGE_BYTES), *padding = allocate(512), *small = allocate(2 * PAGE_BYTES);
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemGenericAllocationHandle physical = 0, their_physical = 0;
  DRIVER(cuMemCreate(&physical, GRANULE_BYTES, &properties, 0));
  int *first_view = map(physical), *second_view = map(physical);

  fill<<<1, 20>>>(field, 0, rank);
  fill<<<1, 2>>>(small, 0, rank);
  fill<<<1, 10>>>(first_view, 0, rank);
  require<<<1, 4>>>(second_view, 6, rank);
  fill<<<1, 2>>>(second_view, 10, rank);

  Handles handles{};
  cudaEvent_t filled = nullptr, they_filled = nullptr;
  int descriptor = -1;
  CHECK(cudaEventCreateWithFlags(&filled, cudaEventDisableTiming | cudaEventInterprocess));
  CHECK(cudaEventRecord(filled));
  CHECK(cudaIpcGetEventHandle(&handles.filled, filled));
  CHECK(cudaIpcGetMemHandle(&handles.field, field));
  CHECK(cudaIpcGetMemHandle(&handles.small, small));
  DRIVER(cuMemExportToShareableHandle(&descriptor, physical, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
  ring.exchange(handles, descriptor);

  int *their_field = open(handles.field), *their_small = open(handles.small);
  EXPECT(open(handles.field) == their_field);
  CHECK(cudaIpcCloseMemHandle(their_field));
  DRIVER(cuMemImportFromShareableHandle(&their_physical, (void *)(size_t)descriptor,
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  close(descriptor);
  int *their_view = map(their_physical);
  CHECK(cudaIpcOpenEventHandle(&they_filled, handles.filled));
  CHECK(cudaStreamWaitEvent(nullptr, they_filled));

  // Each rank reads another number of pages, so that no two cells of the matrix are alike.
  require<<<1, 3 + rank>>>(their_field, 5, previous);
  fill<<<1, 1>>>(their_field, FIELD_PAGES - 1, rank);
  require<<<1, 1>>>(their_small, 1, previous);
  require<<<1, 3>>>(their_view, 9, previous);
  CHECK(cudaMemcpy(field + 100 * WORDS_PER_PAGE, their_field, 2 * PAGE_BYTES, cudaMemcpyDeviceToDevice));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaEventDestroy(they_filled));
  CHECK(cudaIpcCloseMemHandle(their_field));
  CHECK(cudaIpcCloseMemHandle(their_small));
  DRIVER(cuMemUnmap((CUdeviceptr)their_view, GRANULE_BYTES));
  ring.wait_for_next();

  // This takes the addresses that the neighbour's field had, and is no part of it.
  int *later = allocate(FIELD_PAGES * PAGE_BYTES);
  fill<<<1, 8>>>(later, 0, rank);
  require<<<1, 1>>>(field, FIELD_PAGES - 1, (rank + 1) % ranks);
  CHECK(cudaDeviceSynchronize());
  for (int *words : {field, padding, small, later}) CHECK(cudaFree(words));
  printf("rank %d %s\n", rank, later == their_field ? "reused addresses" : "done");
}
