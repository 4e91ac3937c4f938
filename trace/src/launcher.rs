//! What a launcher of many processes tells each of them.

/// The environment variables of one launcher.
struct Variables {
    rank: &'static str,
    ranks: &'static str,
    /// Together they name the job.
    job: &'static [&'static str],
}

/// One launcher may run under another and inherit its variables, so the inner ones come first.
const LAUNCHERS: [Variables; 5] = [
    Variables {
        rank: "RANK",
        ranks: "WORLD_SIZE",
        job: &["TORCHELASTIC_RUN_ID"],
    },
    Variables {
        rank: "OMPI_COMM_WORLD_RANK",
        ranks: "OMPI_COMM_WORLD_SIZE",
        job: &["PMIX_NAMESPACE"],
    },
    Variables {
        rank: "PMI_RANK",
        ranks: "PMI_SIZE",
        job: &[],
    },
    Variables {
        rank: PMIX_RANK,
        ranks: "SLURM_STEP_NUM_TASKS",
        job: &["PMIX_NAMESPACE"],
    },
    // A batch script has a rank but no step.
    Variables {
        rank: "SLURM_PROCID",
        ranks: "SLURM_STEP_NUM_TASKS",
        job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];
/// PMIx has no variable for the number of ranks, so this one counts alone.
const PMIX_RANK: &str = "PMIX_RANK";

/// This process's place in its job.
#[derive(Clone, Debug, PartialEq)]
pub struct Launcher {
    pub rank: u32,
    pub ranks: Option<u32>,
    pub job: Option<String>,
}

impl Launcher {
    /// `None` for a process that is its job's only one.
    pub fn detect() -> Option<Self> {
        Self::among(|name| std::env::var(name).ok())
    }

    fn among(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.parse().ok();
        let found = LAUNCHERS.iter().find_map(|names| {
            let (rank, ranks) = (number(names.rank)?, number(names.ranks));
            let job = Option::<Vec<_>>::from_iter(names.job.iter().map(|name| variable(name)));
            // torchrun calls every job "none" unless it is given a name.
            let job =
                (job.map(|parts| parts.join("."))).filter(|it| !["", "none"].contains(&&**it));
            (ranks.is_some() || names.rank == PMIX_RANK).then_some(Self { rank, ranks, job })
        });
        found.filter(|it| it.rank > 0 || it.ranks.is_none_or(|ranks| ranks > 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detect(variables: &str) -> Option<Launcher> {
        Launcher::among(|name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            Some(pairs.find(|(key, _)| *key == name)?.1.into())
        })
    }

    #[test]
    fn the_innermost_launcher_of_several_processes_gives_the_rank() {
        let under_srun = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        for (variables, rank) in [
            ("", None),
            ("RANK=3", None),
            ("SLURM_PROCID=0", None),
            ("SLURM_PROCID=0 PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1", None),
            (
                "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0",
                None,
            ),
            ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2", Some(0)),
            ("PMIX_RANK=0", Some(0)),
            ("PMI_RANK=x PMI_SIZE=8", None),
            (under_srun, Some(1)),
            (&format!("{under_srun} PMI_RANK=5 PMI_SIZE=8"), Some(5)),
            (&format!("{under_srun} RANK=6 WORLD_SIZE=8"), Some(6)),
        ] {
            assert_eq!(detect(variables).map(|it| it.rank), rank, "{variables}");
        }
    }

    #[test]
    fn the_job_is_named_by_the_launcher_that_gave_the_rank() {
        let srun = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=71 SLURM_STEP_ID=4";
        for (inner, ranks, job) in [
            ("", 2, Some("71.4")),
            (
                "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3 PMIX_NAMESPACE=n",
                3,
                Some("n"),
            ),
            ("PMI_RANK=1 PMI_SIZE=5", 5, None),
            ("RANK=1 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=none", 8, None),
            (
                "RANK=1 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=mine",
                8,
                Some("mine"),
            ),
        ] {
            let found = detect(&format!("{srun} {inner}")).unwrap();
            assert_eq!((found.ranks, found.job.as_deref()), (Some(ranks), job));
        }
    }
}
