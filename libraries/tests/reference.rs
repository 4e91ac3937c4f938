//! Holds the footprints of cuBLAS to the pages that Netlib's reference BLAS touches, on random shapes.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{CStr, c_int, c_void};
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use uvmprof_libraries::{
    Call, Effect, Footprint, Library, MAX_WORDS, PAGE_BYTES, Routine, routines,
};

const OPERAND_PAGES: u64 = 512;
const PAGES: usize = 3 * OPERAND_PAGES as usize;
const BYTES: usize = PAGES * PAGE_BYTES as usize;
const CASES: usize = 24;

/// Near 1 in either precision, and all different, because the reference skips work for zeros.
static NUMBERS: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let mut random = Rng::with_seed(2);
    Vec::from_iter(
        (0..BYTES / 8).map(|_| random.u64(..) & 0x000f_ffff_007f_ffff | 0x3fe0_0000_3f00_0000),
    )
});
static START: AtomicU64 = AtomicU64::new(0);
/// 1 if a page was read before it was written, and 2 if it was written.
static SEEN: [AtomicU8; PAGES] = [const { AtomicU8::new(0) }; PAGES];

extern "C" fn on_fault(_: c_int, fault: &libc::siginfo_t, context: &libc::ucontext_t) {
    let is_write = context.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0;
    // SAFETY: a fault has an address. The page is ours, or the index is out of range.
    unsafe {
        let page = fault.si_addr() as u64 / PAGE_BYTES * PAGE_BYTES;
        SEEN[((page - START.load(Relaxed)) / PAGE_BYTES) as usize]
            .fetch_or(1 + u8::from(is_write), Relaxed);
        libc::mprotect(
            page as _,
            1,
            libc::PROT_READ | if is_write { libc::PROT_WRITE } else { 0 },
        );
    }
}

/// The pages that `work` reads, and those that it writes.
fn watch(work: impl FnOnce()) -> [BTreeSet<u64>; 2] {
    let start = START.load(Relaxed);
    // SAFETY: the memory is ours.
    unsafe {
        libc::mprotect(start as _, BYTES, libc::PROT_READ | libc::PROT_WRITE);
        libc::memcpy(start as _, NUMBERS.as_ptr().cast(), BYTES);
        libc::mprotect(start as _, BYTES, libc::PROT_NONE);
    }
    work();
    let seen = Vec::from_iter(SEEN.iter().map(|it| it.swap(0, Relaxed)));
    [1, 2].map(|bit| {
        (start / PAGE_BYTES..)
            .zip(&seen)
            .filter(|it| it.1 & bit != 0)
            .map(|it| it.0)
            .collect()
    })
}

/// Its scalars are on the host.
struct Cublas;

impl Library for Cublas {
    fn id(&self) -> usize {
        0
    }

    unsafe fn call(&self, name: &'static CStr, _: &[u64]) -> bool {
        name == c"cublasGetPointerMode_v2"
    }
}

/// A number for each parameter that is one.
fn shape(routine: &Routine, random: &mut Rng) -> HashMap<&'static str, i64> {
    let has = |name| routine.parameters.contains(&name);
    let most = if has("AP") { 150 } else { 40 };
    let (m, n, k) = (
        random.i64(2..most),
        random.i64(2..most),
        random.i64(1..most),
    );
    // A band must reach each row and column.
    let (kl, ku) = (random.i64(0..m).max(m - n), random.i64(0..n).max(n - m));
    let mut all = HashMap::from([("m", m), ("n", n), ("k", k), ("kl", kl), ("ku", ku)]);
    for name in ["lda", "ldb", "ldc"] {
        all.insert(
            name,
            80 + if random.bool() {
                0
            } else {
                random.i64(0..1500)
            },
        );
    }
    for name in ["incx", "incy"] {
        let may_be_negative = has("incy") || has("uplo");
        all.insert(
            name,
            [1, random.i64(1..700)][random.usize(..2)]
                * if may_be_negative && random.bool() {
                    -1
                } else {
                    1
                },
        );
    }
    for name in ["uplo", "diag", "side", "trans", "transa", "transb"] {
        all.insert(name, random.i64(0..2));
    }
    if routine.name.contains("her") {
        all.entry("trans").and_modify(|it| *it *= 2);
    }
    all
}

/// Zero, a number, or one that is zero in its real part alone. A real scalar has noise behind it.
fn scalar(is_double: bool, random: &mut Rng) -> [u64; 2] {
    let [real, imaginary] =
        [[0.0, 0.0], [-0.0, 0.0], [0.5, 0.0], [0.5, 0.25], [0.0, 0.5]][random.usize(..5)];
    match is_double {
        true => [real, imaginary].map(f64::to_bits),
        false => [
            u64::from((real as f32).to_bits()) | u64::from((imaginary as f32).to_bits()) << 32,
            u64::MAX,
        ],
    }
}

fn compare(routine: &Routine, reference: *const c_void, random: &mut Rng) {
    let (mut numbers, start) = (shape(routine, random), START.load(Relaxed));
    // In the reference, `trmm` works in place.
    let is_trmm = routine.name.contains("trmm");
    if is_trmm {
        numbers.insert("ldc", numbers["ldb"]);
    }
    let places =
        [0, 1, 2].map(|it| start + it * OPERAND_PAGES * PAGE_BYTES + 16 * random.u64(..256));
    let scalars = [(); 2].map(|()| scalar(matches!(routine.letter, Some('D' | 'Z')), random));
    let (mut words, mut values, mut by_reference) =
        ([0; MAX_WORDS], [0_i64; MAX_WORDS], Vec::new());
    for ((name, word), value) in routine
        .parameters
        .iter()
        .zip(&mut words)
        .zip(&mut values)
        .skip(1)
    {
        *word = match *name {
            "A" | "AP" => places[0],
            "B" | "x" => places[1],
            "C" if is_trmm => places[1],
            "C" | "y" => places[2],
            "alpha" | "c" => scalars[0].as_ptr() as u64,
            "beta" | "s" => scalars[1].as_ptr() as u64,
            "result" => continue,
            _ => numbers[name] as u64,
        };
        let letters = match *name {
            "uplo" => "LU",
            "diag" => "NU",
            "side" => "LR",
            "trans" | "transa" | "transb" => "NTC",
            _ => "",
        };
        *value = letters
            .as_bytes()
            .get(*word as usize)
            .map_or(*word as i64, |it| (*it).into());
        if !(is_trmm && ["C", "ldc"].contains(name)) {
            by_reference.push(if numbers.contains_key(name) {
                &raw const *value as u64
            } else {
                *word
            });
        }
        // The upper half of an `int`'s register may hold anything.
        if numbers.contains_key(name) && (!routine.is_wide() || !letters.is_empty()) {
            *word = *word & 0xffff_ffff | random.u64(..) << 32;
        }
    }
    // Fortran takes the length of each text last.
    by_reference.resize(MAX_WORDS, 1);
    #[repr(C)]
    struct OnStack([u64; MAX_WORDS - 6]);
    let [a, b, c, d, e, f, rest @ ..]: [u64; MAX_WORDS] = by_reference.try_into().unwrap();
    // SAFETY: these are the routine's arguments.
    let [reads, writes] = watch(|| unsafe {
        std::mem::transmute::<*const c_void, extern "C" fn(u64, u64, u64, u64, u64, u64, OnStack)>(
            reference,
        )(a, b, c, d, e, f, OnStack(rest))
    });

    let (Effect::Touches(rule), mut footprint) = (routine.effect, Footprint::default()) else {
        unreachable!()
    };
    // SAFETY: the scalars are live.
    rule(
        &unsafe { Call::new(routine, &words, &Cublas) },
        &mut footprint,
    )
    .unwrap();
    let pages = |runs: Vec<RangeInclusive<u64>>| BTreeSet::from_iter(runs.into_iter().flatten());
    let (our_reads, our_writes) = (pages(footprint.reads), pages(footprint.writes));
    let case = format!("{} {numbers:?} {scalars:x?}", routine.name);
    // It may clear the imaginary part of a diagonal element before it reads the real one.
    let real_bits = scalars[1][0] << if routine.letter == Some('Z') { 1 } else { 33 };
    let is_hermitian_update = ["her", "hpr"].iter().any(|it| routine.name.contains(it))
        && (real_bits != 0 || !routine.parameters.contains(&"beta"));
    let reads = if is_hermitian_update {
        &reads | &writes
    } else {
        reads
    };
    assert_eq!(our_reads, reads, "{case}");
    // With a unit diagonal, the reference leaves an element of `x` as it is.
    let spared = usize::from(
        routine.parameters.contains(&"diag")
            && routine.parameters.contains(&"x")
            && numbers["diag"] == 1,
    );
    assert!(
        our_writes.is_superset(&writes) && our_writes.len() <= writes.len() + spared,
        "{case}"
    );
}

#[test]
fn footprints_are_the_pages_that_the_reference_touches() {
    // SAFETY: the library has no initialiser of note, and the handler is for the new mapping.
    let blas = unsafe {
        let blas = libloading::Library::new(
            std::env::var_os("UVMPROF_TEST_BLAS").expect("run this with `cargo xtask test`"),
        );
        START.store(
            libc::mmap(
                0 as _,
                BYTES,
                0,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            ) as u64,
            Relaxed,
        );
        let action = libc::sigaction {
            sa_sigaction: on_fault as *const () as usize,
            sa_flags: libc::SA_SIGINFO,
            ..std::mem::zeroed()
        };
        libc::sigaction(libc::SIGSEGV, &action, 0 as _);
        blas.unwrap()
    };
    let (mut random, mut compared) = (Rng::with_seed(1), 0);
    // What the rotations that are left out touch depends on their values.
    for routine in routines()
        .iter()
        .filter(|it| !it.name.contains("rotg") && !it.name.contains("rotm"))
    {
        let name = routine
            .name
            .strip_prefix("cublas")
            .and_then(|it| it.split_once("_v2"));
        if let Some(reference) = name.and_then(|it| {
            // SAFETY: only the address is taken.
            unsafe { blas.get::<*const c_void>(format!("{}_", it.0.to_lowercase())) }.ok()
        }) {
            (0..CASES).for_each(|_| compare(routine, *reference, &mut random));
            compared += 1;
        }
    }
    assert_eq!(compared, 2 * 136);
}
