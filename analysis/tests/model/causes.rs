//! Measured migrations, joined to the accesses.

use uvmprof_analysis::memory::{Unused, explain};
use uvmprof_analysis::{Filter, View};

use crate::*;

#[test]
fn a_migration_gets_its_kernel_and_its_bytes_that_were_used_before_they_left() {
    let mut program = Program::filled(1, 32);
    program.push(|_| Event::Recording(EventKind::Migrations, Ok(())));
    program.push(|_| Event::Line(LineId(0), "app.cu:7".into()));
    for (touched, arrived) in [(0..1, 0..16), (1..3, NONE), (8..9, 8..32)] {
        let reads = Counts {
            reads: 1,
            ..Counts::default()
        };
        let start = Nanos(program.read(GPU0, touched).0.now().0 - 900);
        program.counted(reads, 1024);
        {
            let (from, to, moved) = if arrived.is_empty() {
                (GPU0, CPU, 8..16)
            } else {
                (CPU, GPU0, arrived)
            };
            let (address, bytes) = ((BASE + moved.start) * PAGE, moved.count() as u64 * PAGE);
            let cause = if to == CPU {
                Cause::Eviction
            } else {
                Cause::Fault
            };
            program.push(|_| {
                Event::Migration(Migration {
                    start,
                    end: start,
                    address,
                    bytes,
                    from,
                    to,
                    cause,
                })
            });
        }
    }
    let trace = program.0.build();
    let rows = explain(&trace, trace.migrations.iter())
        .into_iter()
        .filter(|it| it.migration.to == GPU0);
    let rows = rows.map(|it| {
        (
            it.origin.epoch.unwrap().0,
            it.line.unwrap(),
            it.used_bytes.unwrap() / PAGE,
        )
    });
    assert_eq!(
        Vec::from_iter(rows),
        [(0, "app.cu:7", 3), (2, "app.cu:7", 1)]
    );
    let unused = Unused::of_each(&View::new(&trace, Filter::default()).unwrap()).unwrap();
    assert_eq!(
        unused[&Some(AllocationId(1))],
        Unused {
            moved_bytes: 40 * PAGE,
            unused_bytes: 36 * PAGE
        }
    );
}
