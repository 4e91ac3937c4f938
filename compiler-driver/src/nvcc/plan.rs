//! What `nvcc --dryrun` says that nvcc would do.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use uvmprof_instrument::ptx::sm_number;

pub struct Plan<'a> {
    /// What nvcc's profile sets, in order.
    pub variables: Vec<(&'a str, &'a OsStr)>,
    steps: Vec<Step>,
}

/// One command, as words.
pub struct Step(pub Vec<OsString>);

impl Step {
    fn runs(&self, program: &str) -> bool {
        (self.0.first()).is_some_and(|path| Path::new(path).ends_with(program))
    }

    pub fn has(&self, word: impl AsRef<OsStr>) -> bool {
        self.0.iter().any(|each| each == word.as_ref())
    }

    pub fn value_of(&self, option: &str) -> Option<&OsStr> {
        let mut words = self.0.iter().skip_while(|word| *word != option);
        words.nth(1).map(OsString::as_os_str)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|word| word.to_str())
    }

    /// For a `cicc` step, the `90a` of `compute_90a`.
    pub fn architecture(&self) -> Option<&str> {
        self.value_of("-arch")?.to_str()?.strip_prefix("compute_")
    }

    /// For a `fatbinary` step, each PTX file after its architecture.
    pub fn embedded_ptx(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.iter().filter_map(|word| {
            let image = word.as_bytes().strip_prefix(b"--image3=kind=ptx,sm=")?;
            let (architecture, file) = image.split_at(image.iter().position(|it| *it == b',')?);
            let file = OsStr::from_bytes(file.strip_prefix(b",file=")?);
            Some((str::from_utf8(architecture).ok()?, file))
        })
    }
}

impl<'a> Plan<'a> {
    pub fn parse(dry_run: &'a [u8]) -> Self {
        let mut plan = Self {
            variables: Vec::new(),
            steps: Vec::new(),
        };
        for line in dry_run
            .split(|&byte| byte == b'\n')
            .filter_map(|line| line.strip_prefix(b"#$ "))
        {
            let name_bytes = line
                .iter()
                .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
                .count();
            match (
                str::from_utf8(&line[..name_bytes]),
                line[name_bytes..].strip_prefix(b"="),
            ) {
                // Echoes of the environment, with quotes that nvcc would not take back.
                (Ok("NVCC_PREPEND_FLAGS" | "NVCC_APPEND_FLAGS"), Some(_)) => {}
                (Ok(name), Some(value)) => plan.variables.push((name, OsStr::from_bytes(value))),
                _ => {
                    let words = shlex::bytes::split(line).unwrap_or_default().into_iter();
                    plan.steps
                        .push(Step(words.map(OsString::from_vec).collect()));
                }
            }
        }
        plan
    }

    pub fn variable(&self, name: &str) -> Option<&'a OsStr> {
        self.variables
            .iter()
            .rev()
            .find(|(each, _)| *each == name)
            .map(|(_, value)| *value)
    }

    /// Where nvcc looks for its tools.
    pub fn search_path(&self) -> OsString {
        let path = self.variable("PATH").map(Into::into);
        path.or(env::var_os("PATH")).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    fn steps_of(&self, program: &str) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.runs(program))
    }

    pub fn emits_ptx(&self) -> bool {
        self.steps_of("cicc").next().is_some()
    }

    pub fn uses_link_time_optimisation(&self) -> bool {
        self.steps_of("cicc")
            .any(|step| step.has("-olto") || step.has("-lto"))
    }

    pub fn has_device_lines(&self) -> bool {
        (self.steps_of("cicc")).all(|step| step.has("-g") || step.has("-generate-line-info"))
    }

    pub fn is_relocatable(&self) -> bool {
        (self.steps.iter()).any(|step| step.has("--device-c") || step.has("--compile-only"))
    }

    /// The PTX files that the user gave, each after an architecture that it is built for.
    pub fn ptx_inputs(&self) -> Vec<(&str, &OsStr)> {
        let assembled = self.steps_of("ptxas").filter_map(|step| {
            let architecture = step
                .texts()
                .find_map(|it| it.strip_prefix("-arch=")?.split_once('_'));
            let output = step.value_of("-o");
            let mut files = step
                .0
                .iter()
                .map(OsString::as_os_str)
                .filter(|it| Some(*it) != output);
            Some((
                architecture?.1,
                files.find(|it| it.as_bytes().ends_with(b".ptx"))?,
            ))
        });
        let embedded = self.steps_of("fatbinary").flat_map(Step::embedded_ptx);
        let mut inputs = Vec::from_iter(assembled.chain(embedded));
        inputs.retain(|(_, file)| !self.steps_of("cicc").any(|cicc| cicc.has(file)));
        inputs.sort_by_key(|(_, file)| *file);
        inputs.dedup_by_key(|(_, file)| *file);
        inputs
    }

    /// The options of each ptxas run on a file, without the files.
    pub fn ptxas_runs(&self, ptx: &OsStr) -> impl Iterator<Item = Vec<&str>> {
        self.steps_of("ptxas")
            .filter(move |step| step.has(ptx))
            .map(move |step| {
                let files = [Some(ptx), Some("-o".as_ref()), step.value_of("-o")];
                let options = step.0[1..]
                    .iter()
                    .filter(|word| !files.contains(&Some(word)));
                options.filter_map(|word| word.to_str()).collect()
            })
    }

    /// Each virtual architecture with the options of each ptxas run on its PTX.
    pub fn assemblies(&self) -> Vec<(&str, Vec<&str>)> {
        let mut assemblies = Vec::new();
        for cicc in self.steps_of("cicc") {
            let Some((architecture, ptx)) = cicc.architecture().zip(cicc.value_of("-o")) else {
                continue;
            };
            for assembly in self.ptxas_runs(ptx).map(|options| (architecture, options)) {
                if !assemblies.contains(&assembly) {
                    assemblies.push(assembly);
                }
            }
        }
        assemblies
    }

    /// The target that suits a GPU of `sm` best, if the binary would hold no PTX that is as good:
    /// the newest that it can run, or else the oldest.
    pub fn ptx_to_embed(&self, sm: u32) -> Option<&str> {
        let fits = |architecture: &&str| sm_number(architecture) <= Some(sm);
        let targets = || self.steps_of("cicc").filter_map(Step::architecture);
        let newest_fitting = targets().filter(fits).max_by_key(|it| sm_number(it));
        let best = newest_fitting.or_else(|| targets().min_by_key(|it| sm_number(it)))?;

        let has_image = |step: &&Step| {
            step.0
                .iter()
                .any(|it| it.as_bytes().starts_with(b"--image3="))
        };
        let packers = Vec::from_iter(self.steps_of("fatbinary").filter(has_image));
        let mut embedded = packers.iter().flat_map(|step| step.embedded_ptx());
        (!packers.is_empty() && !embedded.any(|(it, _)| it == best || fits(&it))).then_some(best)
    }

    pub fn compiles_host_code_without_line_tables(&self) -> bool {
        let asks_for_them = |word: &str| {
            ["-g", "-ggdb"].contains(&word.trim_end_matches(['0', '1', '2', '3']))
                || word.starts_with("-gdwarf")
        };
        (self.host_compilations()).any(|step| !step.texts().any(asks_for_them))
    }

    pub fn host_compilations(&self) -> impl Iterator<Item = &Step> {
        (self.steps.iter()).filter(|step| step.has("-c") && step.has("-x"))
    }

    pub fn host_link(&self) -> Option<&Step> {
        self.steps.iter().find(|step| step.has("-Wl,--start-group"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DRY_RUN: &[u8] = br#"nvcc warning : something
#$ _SPACE_= 
#$ TOP=/old
#$ TOP=/my cuda/bin/..
#$ "$CICC_PATH/cicc" -arch compute_70 "a.ii" -o "/t/a 70.ptx"
#$ ptxas -arch=sm_70 -m64 "/t/a 70.ptx" -o "/t/a.cubin"
#$ ptxas -arch=sm_75 -maxrregcount=40 "/t/a 70.ptx"
#$ "$CICC_PATH/cicc" -arch compute_90a "a.ii" -o "/t/a90.ptx"
#$ fatbinary "--image3=kind=elf,sm=70,file=a.cubin" "--image3=kind=ptx,sm=90a,file=a90.ptx"
#$ gcc -c -x c++ -gsplit "a.cpp" -o "a.o"
"#;

    #[test]
    fn a_plan_gives_variables_and_what_the_build_lacks() {
        let plan = Plan::parse(DRY_RUN);
        assert_eq!(plan.variable("TOP"), Some("/my cuda/bin/..".as_ref()));
        let expected = [
            ("70", vec!["-arch=sm_70", "-m64"]),
            ("70", vec!["-arch=sm_75", "-maxrregcount=40"]),
        ];
        assert_eq!(plan.assemblies(), expected);
        assert_eq!(
            (plan.ptx_to_embed(80), plan.ptx_to_embed(60)),
            (Some("70"), Some("70"))
        );
        assert_eq!(plan.ptx_to_embed(90), None);
        assert!(plan.compiles_host_code_without_line_tables());
        assert!(plan.host_link().is_none());
    }
}
