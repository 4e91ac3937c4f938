// A parent lends its child two allocations by IPC and two by file descriptor, and the child writes
// page N of the Nth.
#include "../programs/support.h"
#include <cstring>
#include <cuda.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define DRIVER(call) EXPECT((call) == CUDA_SUCCESS)

constexpr size_t BYTES = 2 << 20;
constexpr auto DESCRIPTOR = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

__global__ void store(int *word) { *word = 1; }

// An IPC handle, with room for a descriptor beside it.
struct Message {
  CUipcMemHandle handle{};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  iovec data{&handle, sizeof handle};
  msghdr header{nullptr, 0, &data, 1, control, sizeof control, 0};
};

static void lend(int socket) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.requestedHandleTypes = DESCRIPTOR;
  for (int n = 0; n < 2; n++) {
    Message message;
    CUdeviceptr plain, mapped;
    DRIVER(cuMemAlloc(&plain, BYTES));
    for (int twice = 0; twice < 2; twice++) DRIVER(cuIpcGetMemHandle(&message.handle, plain));

    CUmemGenericAllocationHandle memory;
    int file = -1;
    DRIVER(cuMemCreate(&memory, BYTES, &properties, 0));
    DRIVER(cuMemAddressReserve(&mapped, BYTES, 0, 0, 0));
    DRIVER(cuMemMap(mapped, BYTES, 0, memory, 0));
    // As NCCL does for a buffer that it is given.
    DRIVER(cuMemRelease(memory));
    DRIVER(cuMemRetainAllocationHandle(&memory, (void *)mapped));
    DRIVER(cuMemExportToShareableHandle(&file, memory, DESCRIPTOR, 0));

    *(cmsghdr *)message.control = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA((cmsghdr *)message.control), &file, sizeof file);
    EXPECT(sendmsg(socket, &message.header, 0) > 0);
    close(file);
  }
}

static void borrow(int socket) {
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  for (int n = 0; n < 2; n++) {
    Message message;
    EXPECT(recvmsg(socket, &message.header, 0) > 0);
    CUdeviceptr opened, mapped;
    for (int twice = 0; twice < 2; twice++) DRIVER(cuIpcOpenMemHandle(&opened, message.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    DRIVER(cuIpcCloseMemHandle(opened));

    CUmemGenericAllocationHandle memory;
    int file;
    memcpy(&file, CMSG_DATA((cmsghdr *)message.control), sizeof file);
    DRIVER(cuMemImportFromShareableHandle(&memory, (void *)(intptr_t)file, DESCRIPTOR));
    DRIVER(cuMemAddressReserve(&mapped, BYTES, 0, 0, 0));
    DRIVER(cuMemMap(mapped, BYTES, 0, memory, 0));
    DRIVER(cuMemSetAccess(mapped, BYTES, &access, 1));

    int page = 2 * n;
    for (CUdeviceptr start : {opened, mapped}) store<<<1, 1>>>((int *)(start + page++ * PAGE_BYTES));
    CHECK(cudaDeviceSynchronize());
    DRIVER(cuIpcCloseMemHandle(opened));
  }
}

int main() {
  int sockets[2], status = 0;
  EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
  const pid_t child = fork();
  close(sockets[child == 0]);
  CHECK(cudaFree(nullptr));
  if (child == 0) borrow(sockets[0]);
  else lend(sockets[1]);
  EXPECT(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}
