NVCC ?= nvcc
NVCCFLAGS = -O2 -rdc=true -DSEPARATE -gencode arch=compute_80,code=sm_80

app: main.o device.o touch.o mark.o
	$(CXX) $^ -L"$(CUDA_LIB)" -Wl,-rpath,"$(CUDA_LIB)" -lcudadevrt -lcudart -o $@

device.o: touch.o mark.o
	$(NVCC) $(NVCCFLAGS) -dlink $^ -o $@

%.o: %.cu
	$(NVCC) $(NVCCFLAGS) -MMD -c $< -o $@

-include *.d
