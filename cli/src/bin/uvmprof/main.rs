//! `uvmprof`: records a program, and answers questions about its trace.

mod compare;
mod doctor;
mod export;
mod import;
mod manuals;
mod output;
mod query;
mod report;
mod run;
mod simulate;
mod threads;
mod what_if;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Shows which GPU touched each page of CUDA memory, and when.
///
/// Build with uvmprof-cc in place of nvcc, record, and report:
///
///     uvmprof-cc -arch=sm_80 app.cu -o app
///     uvmprof run -o app.uvmprof -- ./app
///     uvmprof report app.uvmprof
#[derive(Parser)]
#[command(version, verbatim_doc_comment)]
enum Command {
    Run(run::Options),
    Report(report::Options),
    Compare(compare::Options),
    Simulate(simulate::Options),
    Export(export::Options),
    Import(import::Options),
    Doctor(doctor::Options),
    Completions(manuals::Completions),
    ManPages(manuals::ManPages),
}

fn main() -> ExitCode {
    let command = match Command::try_parse() {
        Ok(command) => command,
        // Lower statuses of `run` are the program's.
        Err(error)
            if error.use_stderr()
                && std::env::args_os().nth(1).is_some_and(|word| word == "run") =>
        {
            let _ = error.print();
            return ExitCode::from(run::OWN_FAILURE);
        }
        Err(error) => error.exit(),
    };
    if let Command::Report(_) | Command::Compare(_) | Command::Simulate(_) | Command::Export(_) =
        command
        && let Err(error) = threads::start()
    {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    let (result, failure) = match command {
        Command::Run(options) => (options.run(), run::OWN_FAILURE),
        Command::Report(options) => (options.run().map(|()| ExitCode::SUCCESS), 1),
        Command::Compare(options) => (options.run(), 1),
        Command::Simulate(options) => (options.run().map(|()| ExitCode::SUCCESS), 1),
        Command::Export(options) => (options.run().map(|()| ExitCode::SUCCESS), 1),
        Command::Import(options) => (options.run().map(|()| ExitCode::SUCCESS), 1),
        Command::Doctor(options) => (options.run(), 1),
        Command::Completions(options) => (options.run().map(|()| ExitCode::SUCCESS), 1),
        Command::ManPages(options) => (options.run().map(|()| ExitCode::SUCCESS), 1),
    };
    result.unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        let lines = Vec::from_iter(format!("{error:#}").lines().map(uvmprof_report::printable));
        eprintln!("error: {}", lines.join("\n"));
        ExitCode::from(failure)
    })
}
