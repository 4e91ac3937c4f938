//! The report for a terminal.

use std::cmp::Reverse;
use std::io::{self, Write};

use bytesize::ByteSize;
use comfy_table::CellAlignment;
use uvmprof_analysis::{AllocationSharing, file_name, variable_name};
use uvmprof_trace::{Probes, Site};

use crate::Report;
use crate::caveats::{blind_spots, counted};

const WIDTH: usize = 100;
const MOST_ROWS: usize = 20;
const LONGEST_CELL: usize = 44;

impl Report<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let mut sections = vec![self.heading(), self.coverage_section()];
        if !self.sharing.gpus.is_empty() {
            sections.extend([self.matrix_section(), self.degree_section()]);
        }
        sections.extend((!self.sharing.allocations.is_empty()).then(|| self.allocation_section()));
        sections.extend((!self.coverage.kernels.is_empty()).then(|| self.kernel_section()));
        out.write_all(sections.join("\n").as_bytes())
    }

    fn heading(&self) -> String {
        let (trace, filter) = (self.view.trace, &self.view.filter);
        let mut models: Vec<_> = trace.gpus.values().map(|gpu| gpu.name.as_str()).collect();
        models.dedup();
        let count = trace.gpus.len() as u64;
        let source = if trace.process.virtual_gpus {
            format!(
                "recorded on {} (simulated on the CPU, not hardware)",
                counted(count, "virtual GPU")
            )
        } else {
            format!(
                "measured on {}: {}",
                counted(count, "GPU"),
                models.join(", ")
            )
        };
        let epochs =
            filter
                .epochs
                .as_ref()
                .map(|epochs| match (epochs.start().0, epochs.end().0) {
                    (first, u64::MAX) => format!("epochs from {first}"),
                    (first, last) => format!("epochs {first}-{last}"),
                });
        let selection = [
            epochs,
            filter
                .kernel
                .as_ref()
                .map(|kernel| format!("kernel {kernel}")),
            filter
                .allocation
                .as_ref()
                .map(|allocation| format!("allocation {allocation}")),
            filter
                .memory
                .map(|memory| format!("{} memory", memory.name())),
        ];
        let selection: Vec<_> = selection.into_iter().flatten().collect();
        let selection = if selection.is_empty() {
            "the whole run".into()
        } else {
            selection.join(", ")
        };
        let settings = (trace.process.settings.iter())
            .map(|(name, value)| paragraph("Setting   ", &format!("{name}={value}")));
        paragraph("Program   ", &trace.process.command.join(" "))
            + &settings.collect::<String>()
            + &paragraph("Accesses  ", &source)
            + &paragraph(
                "Showing   ",
                &format!("{selection}, in pages of {}", filter.page_size),
            )
    }

    fn coverage_section(&self) -> String {
        let (launches, kernels) = (self.coverage.launches, self.coverage.kernels.len() as u64);
        let blind_spots = blind_spots(self.view, &self.coverage);
        let verdict = if blind_spots.is_empty() {
            ", all fully probed and collected"
        } else {
            ""
        };
        let summary = format!(
            "{} of {}{verdict}.",
            counted(launches, "launch"),
            counted(kernels, "kernel")
        );
        let mut text = "Coverage\n".to_owned() + &paragraph("  ", &summary);
        text += &paragraph(
            "  ",
            &match self.coverage.copies {
                0 => "The counts below are of kernels. The CPU's accesses are not recorded.".into(),
                copies => format!(
                    "The counts below are of kernels. The `accesses` table also has {} (memsets included). The CPU's accesses are not recorded.",
                    counted(copies, "copy")
                ),
            },
        );
        text.extend(
            blind_spots
                .iter()
                .map(|line| paragraph("  Not seen: ", line)),
        );
        text.extend(
            self.ambiguities()
                .iter()
                .map(|line| paragraph("  Note: ", line)),
        );
        text
    }

    fn matrix_section(&self) -> String {
        let names = || self.sharing.gpus.iter().map(ToString::to_string);
        let header: Vec<_> = std::iter::once(String::new()).chain(names()).collect();
        let rows = names().zip(&self.sharing.matrix).map(|(name, row)| {
            std::iter::once(name)
                .chain(row.iter().map(u64::to_string))
                .collect()
        });
        "Sharing matrix: pages that both GPUs touched (diagonal: all that one touched)\n".to_owned()
            + &table(&header, 1, rows)
    }

    fn degree_section(&self) -> String {
        let total: u64 = self
            .sharing
            .degrees
            .iter()
            .map(|degree| degree.read_only + degree.written)
            .sum();
        let rows = (1..).zip(&self.sharing.degrees).map(|(gpus, degree)| {
            let pages = degree.read_only + degree.written;
            let share = format!("{:.1}%", 100.0 * pages as f64 / total.max(1) as f64);
            vec![
                counted(gpus, "GPU"),
                degree.read_only.to_string(),
                degree.written.to_string(),
                pages.to_string(),
                share,
            ]
        });
        "Pages by sharing degree\n".to_owned()
            + &table(
                &["touched by", "read-only", "written", "pages", "share"],
                1,
                rows,
            )
    }

    fn allocation_section(&self) -> String {
        let mut rows: Vec<_> = self.sharing.allocations.iter().collect();
        rows.sort_by_key(|row| Reverse((row.shared, row.touched)));
        let header = [
            "id",
            "name",
            "site",
            "memory",
            "GPUs",
            "size",
            "touched",
            "shared",
            "written",
            "multi-writer",
        ];
        "Allocations, most shared first\n".to_owned()
            + &table(
                &header,
                5,
                rows.iter()
                    .take(MOST_ROWS)
                    .map(|row| self.allocation_row(row)),
            )
            + &remainder(rows.len())
            + "  Of the shared pages, `written` were written by some GPU and `multi-writer` by several.\n"
    }

    fn allocation_row(&self, row: &AllocationSharing) -> Vec<String> {
        let allocation = &self.view.trace.allocations[&row.id];
        let site = &self.view.trace.sites[&allocation.site];
        let users = self
            .sharing
            .gpus
            .iter()
            .zip(&row.touched_by_gpu)
            .filter(|(_, pages)| **pages > 0);
        let mut cells = vec![
            format!("{}{}", row.id, if row.packed { "*" } else { "" }),
            variable_name(site).unwrap_or_else(|| "-".into()),
            short_site(site),
            allocation.memory.name().into(),
            ordinal_ranges(&users.map(|(gpu, _)| gpu.0).collect::<Vec<_>>()),
            ByteSize(allocation.bytes).to_string(),
        ];
        cells.extend(
            [
                row.touched,
                row.shared,
                row.shared_written,
                row.multi_writer,
            ]
            .map(|pages| pages.to_string()),
        );
        cells
    }

    fn kernel_section(&self) -> String {
        let rows = self.coverage.kernels.iter().take(MOST_ROWS).map(|kernel| {
            let probes = match &kernel.probes {
                Probes::Absent => "none",
                probes if *probes == Probes::COMPLETE => "all",
                Probes::Present { .. } => "some",
            };
            let epochs = kernel.epochs.as_ref().map_or("lost".into(), |epochs| {
                span(epochs.start().0, epochs.end().0)
            });
            let name = &self.view.kernel_names[&kernel.id];
            let mut names = self.view.kernel_names.values();
            let is_overloaded =
                names.any(|other| other.short == name.short && other.full != name.full);
            vec![
                if is_overloaded {
                    &name.full
                } else {
                    &name.short
                }
                .clone(),
                probes.into(),
                kernel.launches.to_string(),
                epochs,
            ]
        });
        "Kernels\n".to_owned()
            + &table(&["kernel", "probes", "launches", "epochs"], 2, rows)
            + &remainder(self.coverage.kernels.len())
    }
}

fn remainder(rows: usize) -> String {
    match rows.saturating_sub(MOST_ROWS) {
        0 => String::new(),
        more => format!("  … and {more} more; --format json has them all.\n"),
    }
}

/// With the caller, which is what tells apart the allocations of one helper function.
fn short_site(site: &Site) -> String {
    let places = site
        .frames
        .iter()
        .take(2)
        .map(|frame| file_name(&frame.to_string()).to_owned());
    places
        .reduce(|inner, outer| format!("{inner} < {outer}"))
        .unwrap_or_else(|| "-".into())
}

fn span(first: u64, last: u64) -> String {
    if first == last {
        first.to_string()
    } else {
        format!("{first}-{last}")
    }
}

/// `0-2,5`
fn ordinal_ranges(ordinals: &[u32]) -> String {
    let runs = ordinals
        .chunk_by(|a, b| a + 1 == *b)
        .map(|run| span(run[0].into(), run[run.len() - 1].into()));
    runs.reduce(|all, next| format!("{all},{next}"))
        .unwrap_or_else(|| "-".into())
}

/// Names come from the profiled program, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}

fn paragraph(label: &str, text: &str) -> String {
    let indent = " ".repeat(label.len());
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(label)
        .subsequent_indent(&indent);
    textwrap::fill(
        &printable(text),
        options
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false),
    ) + "\n"
}

/// Columns after the first `text_columns` hold numbers.
fn table(
    header: &[impl ToString],
    text_columns: usize,
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let fit = |cell: &String| {
        let mut cell = printable(cell);
        // The end stays too: it is what tells overloads and instances of a template apart.
        let starts: Vec<_> = cell.char_indices().map(|(start, _)| start).collect();
        if starts.len() > LONGEST_CELL {
            let tail = LONGEST_CELL / 2;
            cell.replace_range(
                starts[LONGEST_CELL - tail - 1]..starts[starts.len() - tail],
                "…",
            );
        }
        cell
    };
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header.iter().map(ToString::to_string));
    table.add_rows(rows.map(|row| row.iter().map(fit).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        column.set_cell_alignment(if index < text_columns {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt() + "\n"
}
