//! What `nvcc --dryrun` says that nvcc would do.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::toolchain::sm_number;

pub struct Plan<'a> {
    /// What nvcc's profile sets, in order.
    pub variables: Vec<(&'a str, &'a OsStr)>,
    steps: Vec<Step>,
}

/// One command, as words.
pub struct Step(pub Vec<String>);

impl Step {
    fn runs(&self, program: &str) -> bool {
        self.0
            .first()
            .is_some_and(|path| path.rsplit('/').next() == Some(program))
    }

    pub fn has(&self, word: &str) -> bool {
        self.0.iter().any(|each| each == word)
    }

    pub fn value_of(&self, option: &str) -> Option<&str> {
        self.0
            .iter()
            .skip_while(|word| *word != option)
            .nth(1)
            .map(String::as_str)
    }

    /// For a `cicc` step, the `90a` of `compute_90a`.
    pub fn architecture(&self) -> Option<&str> {
        self.value_of("-arch")?.strip_prefix("compute_")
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
                _ => plan
                    .steps
                    .extend(shlex::split(&String::from_utf8_lossy(line)).map(Step)),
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

    pub fn variable_lines(&self) -> String {
        self.variables
            .iter()
            .map(|(name, value)| format!("#$ {name}={}\n", value.display()))
            .collect()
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

    /// Each virtual architecture with the options of each ptxas run on its PTX, without the files.
    pub fn assemblies(&self) -> Vec<(&str, Vec<&str>)> {
        let mut assemblies = Vec::new();
        for cicc in self.steps_of("cicc") {
            let Some((architecture, ptx)) = cicc.architecture().zip(cicc.value_of("-o")) else {
                continue;
            };
            for ptxas in self.steps_of("ptxas").filter(|step| step.has(ptx)) {
                let files = [Some(ptx), Some("-o"), ptxas.value_of("-o")];
                let options = ptxas.0[1..]
                    .iter()
                    .map(String::as_str)
                    .filter(|word| !files.contains(&Some(word)));
                let assembly = (architecture, options.collect());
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

        let images = self
            .steps_of("fatbinary")
            .flat_map(|step| &step.0)
            .filter_map(|word| word.strip_prefix("--image3=kind="));
        let images: Vec<_> = images.collect();
        let mut embedded = images
            .iter()
            .filter_map(|image| image.strip_prefix("ptx,sm=")?.split(',').next());
        (!images.is_empty() && !embedded.any(|it| it == best || fits(&it))).then_some(best)
    }

    pub fn compiles_host_code_without_line_tables(&self) -> bool {
        let asks_for_them = |word: &String| {
            ["-g", "-ggdb"].contains(&word.trim_end_matches(['0', '1', '2', '3']))
                || word.starts_with("-gdwarf")
        };
        (self.host_compilations()).any(|step| !step.0.iter().any(asks_for_them))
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
