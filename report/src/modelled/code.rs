//! Advice as source code, in the program's own variables and sizes.

use std::collections::BTreeSet;

use uvmprof_analysis::memory::{Advice, Call, Device, Part, Place, Verb};
use uvmprof_analysis::variable_name;
use uvmprof_trace::{GpuId, Trace};

use super::advice::{frame, is_variable, site};

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Cuda12,
    /// It kept the functions' names, but gave them other parameters.
    Cuda13,
    /// Through the driver's library, which works beside any package.
    Python,
}

impl Language {
    /// That in which the allocation was made.
    pub fn of(trace: &Trace, advice: &Advice) -> Self {
        let file = frame(trace, advice).and_then(|it| it.source.as_ref());
        if file.is_some_and(|(file, _)| file.ends_with(".py")) {
            Self::Python
        } else {
            Self::Cuda12
        }
    }
}

/// Lines, and how deeply the next is nested.
struct Code {
    language: Language,
    address: String,
    bytes: String,
    lines: Vec<String>,
    depth: usize,
}

pub fn source(trace: &Trace, advice: &Advice, language: Language) -> Vec<String> {
    let (site, plan, is_python) = (
        site(trace, advice),
        &advice.plan,
        language == Language::Python,
    );
    let recorded = trace.allocations[&advice.allocations[0]].bytes.to_string();
    let is_own = is_python == (Language::of(trace, advice) == Language::Python);
    let (address, bytes) = match (
        site.expressions.as_ref().filter(|_| is_own),
        variable_name(site),
    ) {
        (Some(it), _) => (it.address.clone(), it.bytes.clone().unwrap_or(recorded)),
        (None, Some(name)) if is_variable(site) => (format!("&{name}"), format!("sizeof({name})")),
        (None, name) => (
            name.filter(|_| !is_python)
                .unwrap_or_else(|| "pointer".into()),
            recorded,
        ),
    };
    let mut code = Code {
        language,
        address,
        bytes,
        lines: Vec::new(),
        depth: 0,
    };
    if plan.place == Place::InPlaceOfAllocation {
        return vec![format!(
            "cudaMallocManaged(&{}, 2 << 20);  // so large that nothing is packed beside it",
            code.address
        )];
    }
    if is_python {
        code.line("import ctypes");
        code.line(r#"driver, wide = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64"#);
    }
    let only_on = match &plan.place {
        Place::Before(it) | Place::After(it) => it.only_on.as_ref(),
        _ => None,
    };
    let has = |device| plan.calls.iter().any(|it| it.device == device);
    let has_shares = plan.calls.iter().any(|it| it.part == Part::Share);
    let needs_count =
        has_shares || has(Device::Each) || (advice.peers_below.is_some() && advice.uses_all_gpus);
    let needs_current = has(Device::Current) || only_on.is_some();
    let is_scoped = !is_python && (needs_count || needs_current);
    if is_scoped {
        code.open("");
    }
    if needs_count {
        code.query("gpus", "cudaGetDeviceCount", "cuDeviceGetCount");
    }
    if let Some(gpus) = advice.peers_below {
        code.enable_peers(&if advice.uses_all_gpus {
            "gpus".into()
        } else {
            gpus.to_string()
        });
    }
    if has_shares {
        code.define("share", &format!("{} {} gpus", code.size(), code.over()));
    }
    if needs_current {
        code.query("gpu", "cudaGetDevice", "cuCtxGetDevice");
    }
    let depth = code.depth;
    if let Some(gpus) = only_on {
        code.only_on(gpus);
    }
    for calls in plan.calls.chunk_by(|one, other| {
        (one.device, one.part, one.beyond) == (other.device, other.part, other.beyond)
    }) {
        code.calls(calls, plan.place == Place::BeforeCpuWrites);
    }
    code.close_to(depth - usize::from(is_scoped));
    code.lines
}

impl Code {
    fn is_python(&self) -> bool {
        self.language == Language::Python
    }

    fn line(&mut self, text: &str) {
        let indent = if self.is_python() { "    " } else { "  " };
        self.lines.push(indent.repeat(self.depth) + text);
    }

    fn open(&mut self, head: &str) {
        self.line(format!("{head}{}", if self.is_python() { ":" } else { " {" }).trim_start());
        self.depth += 1;
    }

    fn close_to(&mut self, depth: usize) {
        while self.depth > depth {
            self.depth -= 1;
            if !self.is_python() {
                self.line("}");
            }
        }
    }

    fn open_if(&mut self, condition: &str) {
        self.open(&if self.is_python() {
            format!("if {condition}")
        } else {
            format!("if ({condition})")
        });
    }

    fn open_loop(&mut self, name: &str, count: &str) {
        self.open(&match self.is_python() {
            true => format!("for {name} in range({count})"),
            false => format!("for (int {name} = 0; {name} < {count}; {name}++)"),
        });
    }

    fn define(&mut self, name: &str, value: &str) {
        self.line(&if self.is_python() {
            format!("{name} = {value}")
        } else {
            format!("size_t {name} = {value};")
        });
    }

    fn query(&mut self, name: &str, of_runtime: &str, of_driver: &str) {
        self.line(&match self.is_python() {
            true => format!(
                "driver.{of_driver}(ctypes.byref(found := ctypes.c_int())); {name} = found.value"
            ),
            false => format!("int {name}; {of_runtime}(&{name});"),
        });
    }

    fn over(&self) -> &'static str {
        if self.is_python() { "//" } else { "/" }
    }

    /// The allocation's, ready to be divided.
    fn size(&self) -> String {
        format!(
            "{}({})",
            if self.is_python() { "" } else { "(size_t)" },
            self.bytes
        )
    }

    fn only_on(&mut self, gpus: &BTreeSet<GpuId>) {
        let tests = Vec::from_iter(gpus.iter().map(|it| format!("gpu == {}", it.0)));
        self.open_if(&tests.join(if self.is_python() { " or " } else { " || " }));
    }

    fn enable_peers(&mut self, gpus: &str) {
        let lines = match self.is_python() {
            true => vec![
                format!(
                    "contexts = [ctypes.c_void_p() for _ in range({gpus})]  # once in the program"
                ),
                "for ordinal, context in enumerate(contexts):".into(),
                "    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal)".into(),
                "for context in contexts:".into(),
                "    driver.cuCtxPushCurrent_v2(context)".into(),
                "    [driver.cuCtxEnablePeerAccess(it, 0) for it in contexts if it is not context]"
                    .into(),
                "    driver.cuCtxPopCurrent_v2(None)".into(),
            ],
            false => vec![
                "{ int current; cudaGetDevice(&current);  // once in the program".into(),
                format!("  for (int a = 0; a < {gpus}; a++) for (int b = 0; b < {gpus}; b++)"),
                "    if (a != b) { cudaSetDevice(a); cudaDeviceEnablePeerAccess(b, 0); }".into(),
                "  cudaSetDevice(current); }".into(),
            ],
        };
        lines.iter().for_each(|it| self.line(it));
    }

    /// They differ only in their verbs.
    fn calls(&mut self, calls: &[Call], waits: bool) {
        let (
            Call {
                device,
                part,
                beyond,
                ..
            },
            depth,
            over,
        ) = (calls[0], self.depth, self.over());
        let gpu = match device {
            Device::One(gpu) => gpu.0.to_string(),
            Device::Each | Device::Current => "gpu".into(),
        };
        if device == Device::Each {
            self.open_loop("gpu", "gpus");
        }
        let times = |of: u64, count: u64| {
            format!(
                "{} {over} {of}{}",
                self.size(),
                if count == 1 {
                    String::new()
                } else {
                    format!(" * {count}")
                }
            )
        };
        let (mut offset, mut length) = match part {
            Part::Whole => (String::new(), self.bytes.clone()),
            Part::Share => (" + gpu * share".into(), "share".into()),
            Part::Fraction { start: 0, end, of } => (String::new(), times(of, end)),
            Part::Fraction { start, end, of } => {
                (format!(" + {}", times(of, start)), times(of, end - start))
            }
        };
        if let Some(taken) = beyond {
            if self.depth == depth && !self.is_python() {
                self.open("");
            }
            self.line(&match self.is_python() {
                true => format!("driver.cuDeviceTotalMem_v2(ctypes.byref(total := wide()), {gpu})"),
                false => format!("cudaDeviceProp total; cudaGetDeviceProperties(&total, {gpu});"),
            });
            self.line(&match self.is_python() {
                true => format!("taken = {taken}  # by all else on the GPU"),
                false => format!("size_t taken = {taken};  // by all else on the GPU"),
            });
            let field = if self.is_python() {
                "value"
            } else {
                "totalGlobalMem"
            };
            self.define("fits", &format!("(total.{field} - taken) >> 21 << 21"));
            length = if part == Part::Whole {
                self.size()
            } else {
                length
            };
            self.open_if(&format!("fits < {length}"));
            (offset, length) = (offset + " + fits", length + " - fits");
        }
        let range = match (self.is_python(), offset.is_empty()) {
            (true, _) => format!("wide({}{offset}), wide({length})", self.address),
            (false, true) => format!("{}, {length}", self.address),
            (false, false) => format!("(char *){}{offset}, {length}", self.address),
        };
        calls
            .iter()
            .for_each(|it| self.call(it.verb, &range, &gpu, waits));
        self.close_to(depth);
    }

    fn call(&mut self, verb: Verb, range: &str, gpu: &str, waits: bool) {
        let is_cpu = matches!(verb, Verb::PreferCpu | Verb::PrefetchToCpu);
        let place = match (self.language, is_cpu) {
            (Language::Cuda12, true) => "cudaCpuDeviceId".into(),
            (Language::Cuda13, true) => "{cudaMemLocationTypeHost, 0}".into(),
            (Language::Python, true) => "-1".into(),
            (Language::Cuda13, false) => format!("{{cudaMemLocationTypeDevice, {gpu}}}"),
            (_, false) => gpu.to_owned(),
        };
        let advice = match verb {
            Verb::ReadMostly => Some(("ReadMostly", 1)),
            Verb::Prefer | Verb::PreferCpu => Some(("PreferredLocation", 3)),
            Verb::AccessedBy => Some(("AccessedBy", 5)),
            Verb::Prefetch | Verb::PrefetchToCpu => None,
        };
        let flags = if self.language == Language::Cuda13 {
            ", 0"
        } else {
            ""
        };
        let lines = match (advice, self.is_python(), waits) {
            (Some((name, _)), false, _) => vec![format!(
                "cudaMemAdvise({range}, cudaMemAdviseSet{name}, {place});"
            )],
            (Some((name, number)), true, _) => vec![format!(
                "driver.cuMemAdvise({range}, {number}, {place})  # {name}"
            )],
            (None, false, false) => vec![format!("cudaMemPrefetchAsync({range}, {place}{flags});")],
            (None, false, true) => vec![
                format!("cudaMemPrefetchAsync({range}, {place}{flags}, cudaStreamPerThread);"),
                "cudaStreamSynchronize(cudaStreamPerThread);".into(),
            ],
            (None, true, false) => {
                vec![format!("driver.cuMemPrefetchAsync({range}, {place}, None)")]
            }
            (None, true, true) => vec![
                format!(
                    "driver.cuMemPrefetchAsync({range}, {place}, wide(2))  # on the thread's own stream"
                ),
                "driver.cuStreamSynchronize(wide(2))".into(),
            ],
        };
        lines.iter().for_each(|it| self.line(it));
    }
}
