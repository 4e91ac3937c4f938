//! The command that gives a report again, with its filters.

use uvmprof_analysis::View;
use uvmprof_trace::PageSize;

use crate::words::named_choices;

pub fn report(view: &View<'_>, trace_path: &str) -> String {
    let (filter, scenario) = (&view.filter, &view.filter.scenario);
    let members = view.trace.job.iter().flat_map(|job| &job.members);
    let mut paths = Vec::from_iter(members.map(|it| it.path.as_str()));
    paths.extend(paths.is_empty().then_some(trace_path));

    let size = Some(filter.page_size).filter(|it| *it != PageSize::KiB4);
    let epochs = filter
        .epochs
        .as_ref()
        .map(|it| match (it.start().0, it.end().0) {
            (first, u64::MAX) => format!("{first}-"),
            (first, last) => format!("{first}-{last}"),
        });
    let texts = [
        ("page-size", size.map(|it| it.to_string().replace(' ', ""))),
        ("epochs", epochs),
        ("kernel", filter.kernel.clone()),
        ("range", filter.range.clone()),
        ("allocation", filter.allocation.clone()),
        ("gpu-memory", scenario.gpu_memory.map(|it| it.to_string())),
    ];
    let names = [
        (
            "evidence",
            filter
                .inferred
                .map(|it| if it { "arguments" } else { "probed" }),
        ),
        ("memory", filter.memory.map(|it| it.name())),
        (
            "source",
            filter
                .source
                .filter(|_| scenario.is_as_recorded())
                .map(|it| it.name()),
        ),
    ];
    let names = names.into_iter().chain(named_choices(scenario));
    let parameters = scenario
        .parameters
        .iter()
        .map(|it| ("set", Some(format!("{}={}", it.name, it.value))));
    let options = texts
        .into_iter()
        .chain(names.map(|(name, value)| (name, value.map(String::from))))
        .chain(parameters);
    let options = options.filter_map(|(name, value)| {
        // After a space, a value that begins with a dash would be taken for an option.
        let joint = if value.as_ref()?.starts_with('-') {
            '='
        } else {
            ' '
        };
        Some(format!(
            " --{name}{joint}{}",
            shlex::try_quote(&value?).ok()?
        ))
    });
    format!(
        "uvmprof report {}{}",
        shlex::try_join(paths).unwrap_or("TRACE".into()),
        String::from_iter(options)
    )
}
