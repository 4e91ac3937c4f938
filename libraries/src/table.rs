//! The table. A row has names, the parameters as the header spells them, and an effect.
//!
//! The parameters may stop after the last that the effect needs. Those that are floating-point
//! numbers are left out.

use std::sync::LazyLock;

use crate::call::Call;
use crate::footprint::{Access, Array, Footprint};
use crate::nccl::Share::*;
use crate::routine::Effect::{self, *};
use crate::routine::Routine;
use crate::{blas, fft, lt, nccl, pools, sparse};

type Row = (&'static str, &'static str, Effect);

macro_rules! blas {
    ($rule:ident) => {
        Touches(|call, footprint| blas::with(call, footprint, blas::$rule))
    };
}

macro_rules! nccl {
    ($sent:ident, $received:ident) => {
        Collective(|call, footprint| nccl::collective(call, footprint, $sent, $received))
    };
}

/// Levels 1 to 3. Each also has a form that ends in `_64`.
#[rustfmt::skip]
const BLAS: &[Row] = &[
    ("cublasI[sdcz]amax_v2 cublasI[sdcz]amin_v2 cublas[SD]asum_v2 cublasS[c]asum_v2 cublasD[z]asum_v2 cublas[SD]nrm2_v2 cublasS[c]nrm2_v2 cublasD[z]nrm2_v2",
        "handle n x incx result", blas!(reduce)),
    ("cublasIamaxEx cublasIaminEx cublasAsumEx cublasNrm2Ex",
        "handle n x xType incx result", blas!(reduce)),
    ("cublas[SD]dot_v2 cublas[CZ]dotu_v2 cublas[CZ]dotc_v2",
        "handle n x incx y incy result", blas!(reduce)),
    ("cublasDotEx cublasDotcEx",
        "handle n x xType incx y yType incy result", blas!(reduce)),
    ("cublas[SDCZ]scal_v2 cublas[C]sscal_v2 cublas[Z]dscal_v2",
        "handle n alpha x incx", blas!(scal)),
    ("cublasScalEx",
        "handle n alpha alphaType x xType incx", blas!(scal)),
    ("cublas[SDCZ]axpy_v2",
        "handle n alpha x incx y incy", blas!(axpy)),
    ("cublasAxpyEx",
        "handle n alpha alphaType x xType incx y yType incy", blas!(axpy)),
    ("cublas[SDCZ]copy_v2",
        "handle n x incx y incy", blas!(copy)),
    ("cublasCopyEx",
        "handle n x xType incx y yType incy", blas!(copy)),
    ("cublas[SDCZ]swap_v2",
        "handle n x incx y incy", blas!(rot)),
    ("cublasSwapEx",
        "handle n x xType incx y yType incy", blas!(rot)),
    ("cublas[SDCZ]rot_v2 cublas[C]srot_v2 cublas[Z]drot_v2",
        "handle n x incx y incy c s", blas!(rot)),
    ("cublasRotEx",
        "handle n x xType incx y yType incy c s", blas!(rot)),
    ("cublas[SD]rotm_v2",
        "handle n x incx y incy param", blas!(rot)),
    ("cublasRotmEx",
        "handle n x xType incx y yType incy param", blas!(rot)),

    ("cublas[SDCZ]gemv_v2",
        "handle trans m n alpha A lda x incx beta y incy", blas!(gemv)),
    ("cublas[SDCZ]gemvStridedBatched cublasHSHgemvStridedBatched cublasHSSgemvStridedBatched cublasTSTgemvStridedBatched cublasTSSgemvStridedBatched",
        "handle trans m n alpha A lda strideA x incx stridex beta y incy stridey batchCount", blas!(gemv)),
    ("cublas[SDCZ]gbmv_v2",
        "handle trans m n kl ku alpha A lda x incx beta y incy", blas!(gemv)),
    ("cublas[SDCZ]symv_v2 cublas[CZ]hemv_v2",
        "handle uplo n alpha A lda x incx beta y incy", blas!(symv)),
    ("cublas[SD]sbmv_v2 cublas[CZ]hbmv_v2",
        "handle uplo n k alpha A lda x incx beta y incy", blas!(symv)),
    ("cublas[SD]spmv_v2 cublas[CZ]hpmv_v2",
        "handle uplo n alpha AP x incx beta y incy", blas!(symv)),
    ("cublas[SDCZ]trmv_v2 cublas[SDCZ]trsv_v2",
        "handle uplo trans diag n A lda x incx", blas!(trmv)),
    ("cublas[SDCZ]tbmv_v2 cublas[SDCZ]tbsv_v2",
        "handle uplo trans diag n k A lda x incx", blas!(trmv)),
    ("cublas[SDCZ]tpmv_v2 cublas[SDCZ]tpsv_v2",
        "handle uplo trans diag n AP x incx", blas!(trmv)),
    ("cublas[SD]ger_v2 cublas[CZ]geru_v2 cublas[CZ]gerc_v2",
        "handle m n alpha x incx y incy A lda", blas!(ger)),
    ("cublas[SDCZ]syr_v2 cublas[CZ]her_v2",
        "handle uplo n alpha x incx A lda", blas!(syr)),
    ("cublas[SD]spr_v2 cublas[CZ]hpr_v2",
        "handle uplo n alpha x incx AP", blas!(syr)),
    ("cublas[SDCZ]syr2_v2 cublas[CZ]her2_v2",
        "handle uplo n alpha x incx y incy A lda", blas!(syr)),
    ("cublas[SD]spr2_v2 cublas[CZ]hpr2_v2",
        "handle uplo n alpha x incx y incy AP", blas!(syr)),

    ("cublas[SDCZ]gemm_v2 cublas[H]gemm cublas[CZ]gemm3m",
        "handle transa transb m n k alpha A lda B ldb beta C ldc", blas!(gemm)),
    ("cublas[SC]gemmEx cublas[C]gemm3mEx",
        "handle transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc", blas!(gemm)),
    ("cublasGemmEx",
        "handle transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc computeType", blas!(gemm)),
    ("cublas[SDCZH]gemmStridedBatched cublas[C]gemm3mStridedBatched",
        "handle transa transb m n k alpha A lda strideA B ldb strideB beta C ldc strideC batchCount", blas!(gemm)),
    ("cublasGemmStridedBatchedEx",
        "handle transa transb m n k alpha A Atype lda strideA B Btype ldb strideB beta C Ctype ldc strideC batchCount computeType", blas!(gemm)),
    ("cublas[SDCZ]syrk_v2 cublas[CZ]herk_v2",
        "handle uplo trans n k alpha A lda beta C ldc", blas!(syrk)),
    ("cublas[C]syrkEx cublas[C]syrk3mEx cublas[C]herkEx cublas[C]herk3mEx",
        "handle uplo trans n k alpha A Atype lda beta C Ctype ldc", blas!(syrk)),
    ("cublas[SDCZ]syr2k_v2 cublas[CZ]her2k_v2 cublas[SDCZ]syrkx cublas[CZ]herkx",
        "handle uplo trans n k alpha A lda B ldb beta C ldc", blas!(syrk)),
    ("cublas[SDCZ]symm_v2 cublas[CZ]hemm_v2",
        "handle side uplo m n alpha A lda B ldb beta C ldc", blas!(symm)),
    ("cublas[SDCZ]trmm_v2",
        "handle side uplo trans diag m n alpha A lda B ldb C ldc", blas!(symm)),
    ("cublas[SDCZ]trsm_v2",
        "handle side uplo trans diag m n alpha A lda B ldb", blas!(trsm)),
    ("cublas[SDCZ]geam",
        "handle transa transb m n alpha A lda beta B ldb C ldc", blas!(geam)),
    ("cublas[SDCZ]dgmm",
        "handle side m n A lda x incx C ldc", blas!(dgmm)),
];

#[rustfmt::skip]
const OTHERS: &[Row] = &[
    ("cublas[SDCZ]rotg_v2", "handle a b c s", blas!(rotg)),
    ("cublasRotgEx", "handle a b abType c s", blas!(rotg)),
    ("cublas[SD]rotmg_v2", "handle d1 d2 x1 y1 param", blas!(rotg)),
    ("cublasRotmgEx", "handle d1 d1Type d2 d2Type x1 x1Type y1 y1Type param", blas!(rotg)),

    ("cublasLtMatmul", "lightHandle computeDesc alpha A Adesc B Bdesc beta C Cdesc D Ddesc", Touches(lt::matmul)),
    ("cublasLtMatrixTransform", "lightHandle transformDesc alpha A Adesc beta B Bdesc C Cdesc", Touches(lt::transform)),

    ("cusparseSpVV", "handle opX vecX vecY result computeType", Touches(sparse::spvv)),
    ("cusparseSpMV", "handle opA alpha matA vecX beta vecY computeType", Touches(sparse::spmv)),
    ("cusparseSpMM", "handle opA opB alpha matA matB beta matC computeType", Touches(sparse::spmm)),
    ("cusparseSDDMM", "handle opA opB alpha matA matB beta matC computeType", Touches(sparse::sddmm)),
    ("cusparseSpGEMM_compute", "handle opA opB alpha matA matB beta matC computeType", Touches(sparse::spgemm_compute)),
    ("cusparseSpGEMM_copy", "handle opA opB alpha matA matB beta matC", Touches(sparse::spgemm_copy)),

    ("cufftPlan1d cufftMakePlan1d", "plan nx type batch", Plans(fft::made)),
    ("cufftPlan2d cufftMakePlan2d", "plan nx ny type", Plans(fft::made)),
    ("cufftPlan3d cufftMakePlan3d", "plan nx ny nz type", Plans(fft::made)),
    ("cufftPlanMany cufftMakePlanMany cufftMakePlanMany64",
        "plan rank n inembed istride idist onembed ostride odist type batch", Plans(fft::made)),
    ("cufftXtMakePlanMany",
        "plan rank n inembed istride idist inputtype onembed ostride odist outputtype batch", Plans(fft::made)),
    ("cufftXtSetCallback", "plan", Plans(fft::obscured)),
    ("cufftXtSetGPUs", "handle", Plans(fft::obscured)),
    ("cufftDestroy", "plan", Plans(fft::destroyed)),
    ("cufftExecC2C cufftExecR2C cufftExecC2R cufftExecZ2Z cufftExecD2Z cufftExecZ2D", "plan idata odata", Touches(fft::execute)),
    ("cufftXtExec", "plan input output", Touches(fft::execute)),

    ("curandGenerate curandGenerateUniform", "generator outputPtr num", Touches(generate::<4>)),
    ("curandGenerateNormal curandGenerateLogNormal curandGeneratePoisson", "generator outputPtr n", Touches(generate::<4>)),
    ("curandGenerateLongLong curandGenerateUniformDouble", "generator outputPtr num", Touches(generate::<8>)),
    ("curandGenerateNormalDouble curandGenerateLogNormalDouble", "generator outputPtr n", Touches(generate::<8>)),

    ("ncclGroupStart", "", StartsGroup),
    ("ncclGroupEnd ncclGroupSimulateEnd", "", EndsGroup),
    ("ncclAllReduce ncclAllReduceConfig", "sendbuff recvbuff count datatype op comm", nccl!(One, One)),
    ("ncclReduce ncclReduceConfig", "sendbuff recvbuff count datatype op root comm", nccl!(One, OneAtRoot)),
    ("ncclBroadcast ncclBroadcastConfig", "sendbuff recvbuff count datatype root comm", nccl!(OneAtRoot, One)),
    ("ncclBcast", "buff count datatype root comm", nccl!(OneAtRoot, OneElsewhere)),
    ("ncclAllGather ncclAllGatherConfig", "sendbuff recvbuff sendcount datatype comm", nccl!(One, All)),
    ("ncclReduceScatter ncclReduceScatterConfig", "sendbuff recvbuff recvcount datatype op comm", nccl!(All, One)),
    ("ncclAlltoAll ncclAlltoAllConfig", "sendbuff recvbuff count datatype comm", nccl!(All, All)),
    ("ncclGather ncclGatherConfig", "sendbuff recvbuff count datatype root comm", nccl!(One, AllAtRoot)),
    ("ncclScatter ncclScatterConfig", "sendbuff recvbuff count datatype root comm", nccl!(AllAtRoot, One)),
    ("ncclSend", "sendbuff count datatype peer comm", nccl!(One, Nothing)),
    ("ncclRecv", "recvbuff count datatype peer comm", nccl!(Nothing, One)),

    // `c10::reportMemoryUsageToProfiler`
    ("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", "ptr alloc_size total_allocated total_reserved device", Pool(pools::torch)),
    // Of `rmm::mr::detail::pool_memory_resource_impl`, in RMM 26.6, 26.8 and 26.10.
    ("_ZN3rmm2mr6detail25pool_memory_resource_impl19allocate_from_blockERKNS1_5blockEm
      _ZN3rmm9_RMM_26_82mr6detail25pool_memory_resource_impl19allocate_from_blockERKNS2_5blockEm
      _ZN3rmm10_RMM_26_102mr6detail25pool_memory_resource_impl19allocate_from_blockERKNS2_5blockEm",
        "result this block size", Pool(pools::rmm_taken)),
    ("_ZN3rmm2mr6detail25pool_memory_resource_impl10free_blockEPvm
      _ZN3rmm9_RMM_26_82mr6detail25pool_memory_resource_impl10free_blockEPvm
      _ZN3rmm10_RMM_26_102mr6detail25pool_memory_resource_impl10free_blockEPvm",
        "result this ptr", Pool(pools::rmm_returned)),
];

fn generate<const BYTES: i64>(call: &Call<'_>, footprint: &mut Footprint) -> Option<()> {
    footprint.add_whole(
        Access::Write,
        Array(call.word("outputPtr")?, BYTES),
        call.word("num").or(call.word("n"))?,
    )
}

/// In the order of their names.
pub fn routines() -> &'static [Routine] {
    static ALL: LazyLock<Vec<Routine>> = LazyLock::new(|| {
        let each = |rows: &'static [Row]| {
            rows.iter()
                .flat_map(|(names, parameters, effect)| Routine::family(names, parameters, *effect))
        };
        let wide = each(BLAS).map(|it| Routine {
            name: it.name + "_64",
            ..it
        });
        let mut all = Vec::from_iter(each(BLAS).chain(wide).chain(each(OTHERS)));
        all.sort_by(|one, other| one.name.cmp(&other.name));
        all
    });
    &ALL
}
