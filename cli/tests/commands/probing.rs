//! Checks that the comparison with the access log can fail.

use std::fs;

use uvmprof_instrument::ptx::{ceiling_at_same_occupancy, instrument, known_opcodes};

use crate::*;

#[test]
fn taking_out_any_one_kind_of_probe_is_noticed() {
    let bench = bench();
    bench.run("nvcc -cudart=shared @/harness/load_ptx.cu -lcuda -o load");
    bench.run("nvcc -arch=sm_80 -ptx @/programs/forms.cu -o plain.ptx");
    bench.run("uvmprof-cc -arch=sm_80 -ptx @/programs/forms.cu -o probed.ptx");
    let (_, log) = bench.log("./load plain.ptx", 1);
    let verdict = |ptx: &str| {
        fs::write(bench.path("mutant.ptx"), ptx).unwrap();
        let (_, trace) = bench.record("./load mutant.ptx", 1);
        log.truth_for(&trace)
            .unwrap()
            .check(&trace)
            .map_err(|error| error.to_string())
    };
    let probed = fs::read_to_string(bench.path("probed.ptx")).unwrap();
    assert_eq!(verdict(&probed), Ok(22));

    let global = [
        "ld.global",
        "st.global",
        "atom.global",
        "red.global",
        "cp.async",
    ];
    let generic = ["ld.volatile", "st.release", "atom.cas", "red.or"];
    let plain = fs::read_to_string(bench.path("plain.ptx")).unwrap();
    let unguarded = global
        .iter()
        .chain(&generic)
        .map(|kind| format!("\t{kind}"));
    for kind in unguarded.chain(["@p ".into(), "@!p ".into()]) {
        let error = verdict(&probing_all_but(&plain, &kind)).expect_err(&kind);
        assert!(error.contains("missed"), "{kind}: {error}");
    }
    let unguarded = probed.replace("@!p bra $uvmprof_done;", "");
    assert!(verdict(&unguarded).unwrap_err().contains("spurious"));
}

/// Hides each such instruction in a comment while the probes go in.
fn probing_all_but(plain: &str, instruction: &str) -> String {
    let mut pieces = plain.split(instruction);
    let mut hidden = pieces.next().unwrap().to_owned();
    for piece in pieces {
        hidden += &format!("/*<{instruction}{}", piece.replacen(';', ";>*/", 1));
    }
    let probed = instrument(&hidden, &Default::default()).unwrap().text;
    probed.replace("/*<", "").replace(">*/", "")
}

#[test]
fn without_the_register_limit_a_full_block_would_not_fit() {
    for bench in benches() {
        let registers = |command: &str| {
            let log = bench
                .run(&format!("{command} -arch=sm_80 -cubin -Xptxas=-v"))
                .stderr;
            log.split_once("Used ")
                .unwrap()
                .1
                .split(' ')
                .next()
                .unwrap()
                .parse::<u32>()
                .unwrap()
        };
        assert!((57..=64).contains(&registers("nvcc @/programs/registers.cu")));
        assert!(registers("uvmprof-cc @/programs/registers.cu") <= 64);

        // Ordinary probes fit this kernel even with no limit.
        let detailed = "uvmprof-cc --uvmprof-detail @/programs/registers.cu";
        assert!(registers(detailed) <= 64);
        bench.run(&format!("{detailed} -arch=sm_80 -ptx -o probed.ptx"));
        let unlimited = fs::read_to_string(bench.path("probed.ptx"))
            .unwrap()
            .replace(".maxnreg 64", "");
        fs::write(bench.path("probed.ptx"), unlimited).unwrap();
        assert!(registers("nvcc probed.ptx") > 64);
    }
}

#[test]
fn a_relocatable_kernel_keeps_its_limit_if_it_calls_only_its_own_functions() {
    let source = r#"#include <cstdio>
        static __device__ __noinline__ void own(int *p) { printf("%d", *p); }
        __device__ void bump(int *p) { ++*p; }
        __device__ void (*pointer)(int *) = bump;
        extern "C" __global__ void limited(int *p) { own(p); }
        extern "C" __global__ void unlimited(int *p) { pointer(p); }"#;
    for (bench, flags) in benches().zip(["--uvmprof-detail", "-G"]) {
        fs::write(bench.path("k.cu"), source).unwrap();
        bench.run(&format!(
            "uvmprof-cc {flags} -arch=sm_80 -rdc=true -ptx k.cu"
        ));
        let ptx = fs::read_to_string(bench.path("k.ptx")).unwrap();
        let has_limit = |kernel: &str| {
            let code = ptx.split_once(&format!(".entry {kernel}(")).unwrap().1;
            code.split_once('{').unwrap().0.contains(".maxnreg")
        };
        assert!(has_limit("limited") && !has_limit("unlimited"), "{flags}");
        bench.run("nvcc -arch=sm_80 -rdc=true -cubin k.ptx");
        bench.run("nvcc -arch=sm_80 -dlink -cubin k.cubin -o linked.cubin");
    }
}

#[test]
fn ptxas_accepts_the_collector() {
    for bench in benches() {
        fs::write(
            bench.path("collector.ptx"),
            uvmprof_runtime_device::collector_module(),
        )
        .unwrap();
        for sm in [80, 90] {
            assert_eq!(
                bench
                    .run(&format!("nvcc -arch=sm_{sm} -cubin collector.ptx"))
                    .stderr,
                ""
            );
        }
    }
}

#[test]
fn the_newest_ptxas_knows_our_opcodes_and_one_that_we_lack_is_named() {
    let bench = benches().last().unwrap();
    let module = |body: &str| {
        format!(".version 9.0\n.target sm_100a\n.address_size 64\n.entry k() {{\n{body}\n}}")
    };
    let is_unknown = |opcode: &str| {
        fs::write(bench.path("one.ptx"), module(&format!("{opcode};"))).unwrap();
        let ptxas = format!(
            "{}/bin/ptxas -arch=sm_100a one.ptx",
            bench.toolkit.display()
        );
        bench
            .attempt(&ptxas)
            .stderr
            .contains("Not a name of any known instruction")
    };
    // These are instructions only with a suffix.
    let suffixed = "brx.idx clusterlaunchcontrol.try_cancel.async cp.async createpolicy.range mad24.lo madc.lo \
        mbarrier.init mul24.lo multimem.st setmaxnreg.inc shf.l suld.b sured.b sust.b tcgen05.ld \
        tensormap.replace wgmma.fence wmma.mma";
    for opcode in known_opcodes() {
        let mut forms = suffixed.split(' ');
        let form = forms.find(|form| form.split('.').next() == Some(opcode));
        assert!(!is_unknown(form.unwrap_or(opcode)), "{opcode}");
    }
    assert!(is_unknown("teleport"));

    let future = instrument(
        &module(".reg .b64 a; teleport.global.b32 [a];"),
        &Default::default(),
    );
    assert_eq!(
        future.unwrap().unprobed,
        [("k".into(), vec!["`teleport` instructions".into()])]
    );
}

#[test]
fn a_load_that_ptxas_drops_is_neither_probed_nor_logged() {
    let bench = bench();
    bench.run("nvcc -cudart=shared @/harness/load_ptx.cu -lcuda -o load");
    let machine_code = |body: &str| {
        let ptx = format!(
            ".version 8.0\n.target sm_80\n.address_size 64\n.entry forms(.param .u64 pages) {{ .reg .b64 a, b; \
             .reg .b32 v; ld.param.u64 a, [pages]; {body} st.global.u32 [a+8192], 1; ret; }}"
        );
        fs::write(bench.path("k.ptx"), ptx).unwrap();
        bench.run("nvcc -arch=sm_80 -cubin k.ptx");
        fs::read(bench.path("k.cubin")).unwrap()
    };
    let without = machine_code("");
    for (loads, pages_read) in [
        ("ld.global.u32 v, [a];", 0),
        ("ld.relaxed.gpu.u32 v, [a];", 0),
        (
            "ld.global.u64 b, [a]; add.u64 b, b, a; ld.global.nc.u32 v, [b+4096];",
            0,
        ),
        ("ld.volatile.global.u32 v, [a];", 1),
        ("ld.acquire.gpu.global.u32 v, [a];", 1),
    ] {
        assert_eq!(machine_code(loads) == without, pages_read == 0, "{loads}");
        let (_, log) = bench.log("./load k.ptx", 1);
        let (_, trace) = bench.record("./load k.ptx", 1);
        assert_eq!(
            log.truth_for(&trace).unwrap().check(&trace).unwrap(),
            1 + pages_read,
            "{loads}"
        );
    }
}

#[test]
fn a_loop_that_a_scout_marks_is_unrolled_as_before() {
    let bench = bench();
    let source = "__global__ void sum(float *a, int n) { float s = 0; int i = threadIdx.x; \
                  for (int k = 0; k < n; k++) s += a[k * n + i]; a[i] = s; }";
    fs::write(bench.path("k.cu"), source).unwrap();
    bench.run("nvcc -arch=sm_80 -ptx k.cu");
    let plain = fs::read_to_string(bench.path("k.ptx")).unwrap();
    let probed = instrument(&plain, &Default::default()).unwrap().text;
    let code = &plain[plain.find("ld.param").unwrap()..];
    assert_eq!(
        probed.matches(code.trim_end()).count(),
        2,
        "the kernel and its twin"
    );
}

#[test]
fn a_kernel_that_would_spill_much_gives_up_a_step_of_occupancy_only_where_that_is_safe() {
    let bench = bench();
    let kernel = |name: &str, attributes: &str, live: u32, first: &str| {
        format!(
            "extern \"C\" __global__ void {attributes} {name}(volatile int *a) {{ {first} int v[{live}];
             _Pragma(\"unroll\") for (int i = 0; i < {live}; i++) v[i] = a[a[i] + threadIdx.x];
             _Pragma(\"unroll\") for (int i = 0; i < {live}; i++) a[a[i]] = v[{live} - 1 - i]; }}\n"
        )
    };
    let kernels = [
        "#include <cooperative_groups.h>\n".into(),
        kernel("crowded", "", 24, ""),
        kernel("roomy", "", 2, ""),
        kernel("largest", "", 54, ""),
        kernel("bounded", "__launch_bounds__(1024, 2)", 24, ""),
        kernel("polling", "", 24, "while (!a[-1]);"),
        kernel(
            "cooperative",
            "",
            24,
            "cooperative_groups::this_grid().sync();",
        ),
    ];
    fs::write(bench.path("k.cu"), kernels.concat()).unwrap();
    let raised = |flags: &str| {
        let [plain, probed] = ["nvcc", "uvmprof-cc"].map(|compiler| {
            bench.run(&format!("{compiler} -arch=sm_80 {flags} -cubin k.cu"));
            uvmprof_fatbin::register_counts(&fs::read(bench.path("k.cubin")).unwrap()).unwrap()
        });
        let over = plain.into_iter().map(|(name, used)| {
            (
                probed[&name].saturating_sub(ceiling_at_same_occupancy(used)),
                name,
            )
        });
        Vec::from_iter(over.filter(|(over, _)| *over > 0))
    };
    assert_eq!(raised(""), [(8, "crowded".into())]);
    assert_eq!(raised("-maxrregcount=32"), []);
}
