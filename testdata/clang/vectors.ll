; Accesses that clang does not emit, each on pages of its own, for harness/load_ptx.cu to run.
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

@staged = internal addrspace(3) global i32 undef

define ptx_kernel void @forms(ptr %pages, i32 %one) {
  %stack = alloca i32
  ; 0101: elements 0 and 2.
  %bits = mul i32 %one, 5
  %nibble = trunc i32 %bits to i4
  %mask = bitcast i4 %nibble to <4 x i1>

  ; Pages 0 and 1.
  %a = getelementptr i8, ptr %pages, i64 4088
  %loaded = call <4 x i32> @llvm.masked.load.v4i32.p0(ptr %a, i32 4, <4 x i1> %mask, <4 x i32> zeroinitializer)
  ; Page 2. Only the last element, which is not set, is on page 3.
  %b = getelementptr i8, ptr %pages, i64 12276
  call void @llvm.masked.store.v4i32.p0(<4 x i32> %loaded, ptr %b, i32 4, <4 x i1> %mask)
  ; Pages 4 and 6, then 8 and 10.
  %c = getelementptr [4096 x i8], ptr %pages, <4 x i64> <i64 4, i64 5, i64 6, i64 7>
  %gathered = call <4 x i32> @llvm.masked.gather.v4i32.v4p0(<4 x ptr> %c, i32 4, <4 x i1> %mask, <4 x i32> zeroinitializer)
  %d = getelementptr [4096 x i8], <4 x ptr> %c, i64 4
  call void @llvm.masked.scatter.v4i32.v4p0(<4 x i32> %gathered, <4 x ptr> %d, i32 4, <4 x i1> %mask)
  ; Page 12, whose last two words hold both elements; then 14 and 15.
  %e = getelementptr i8, ptr %pages, i64 53240
  %expanded = call <4 x i32> @llvm.masked.expandload.v4i32(ptr align 4 %e, <4 x i1> %mask, <4 x i32> zeroinitializer)
  %f = getelementptr i8, ptr %pages, i64 61436
  call void @llvm.masked.compressstore.v4i32(<4 x i32> %expanded, ptr align 4 %f, <4 x i1> %mask)

  ; Pages 16 and 17, then 18 and 19.
  %g = getelementptr i8, ptr %pages, i64 69628
  %pair = load { i32, i32 }, ptr %g, align 4
  %h = getelementptr i8, ptr %pages, i64 77820
  store { i32, i32 } %pair, ptr %h, align 4

  ; Page 20, by the PTX rewriter.
  %i = getelementptr [4096 x i8], ptr %pages, i64 20
  call void asm sideeffect "st.u32 [$0], 1;", "l"(ptr %i)

  ; No probes.
  %is_one = icmp eq i32 %one, 1
  %private = select i1 %is_one, ptr %stack, ptr addrspacecast (ptr addrspace(3) @staged to ptr)
  store volatile i32 %one, ptr %private
  store volatile i32 %one, ptr addrspace(3) @staged
  ret void
}
