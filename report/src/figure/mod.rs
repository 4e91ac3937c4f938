//! Figures for papers and pages, as SVG, PNG or PDF.

mod across;
mod axis;
mod drawing;
mod groups;
mod lettering;
mod map_clock;
mod map_grid;
pub(crate) mod map_keys;
mod maps;
mod notes;
mod page;
pub(crate) mod palette;
mod policies;
mod programs;
mod sharing;
mod sheet;
mod statistics;
pub(crate) mod sweep;

use uvmprof_analysis::statistics::{Category, Metric, Statistics};
use uvmprof_analysis::{NoMatch, View};

use self::axis::Axis;
pub use self::axis::Unit;
pub use self::drawing::Drawing;
pub use self::groups::Groups;
use self::map_keys::Colouring;
pub use self::programs::Chart;
pub(crate) use self::statistics::unit;
pub use self::statistics::{bandwidth, clusters, histograms};

/// An empty figure would look like a program that did nothing.
#[derive(Debug, thiserror::Error)]
pub enum NoFigure {
    #[error("this figure shows accesses, and none was recorded: {0}")]
    NoAccesses(String),
    #[error("there is nothing to draw: what is selected has no {0}")]
    Nothing(&'static str),
    #[error("there is nothing to draw: what is selected has no samples for \"{0}\"")]
    NoSamples(&'static str),
    #[error("this figure needs --page ADDRESS")]
    NoPage,
    #[error(
        "this figure shows one trace, or one job; only degrees, classes, policies, violins and bars take several"
    )]
    SeveralTraces,
    #[error("these times cannot share an axis: {0}, and {1}")]
    Clocks(String, String),
    #[error(transparent)]
    NoMatch(#[from] NoMatch),
}

#[derive(Clone, Copy)]
enum Kind {
    OfView(fn(&View<'_>) -> Result<Drawing, NoFigure>),
    /// Of one run, and of several.
    OfPrograms(
        fn(&View<'_>) -> Result<Drawing, NoFigure>,
        fn(across::Runs<'_>) -> Result<Chart, NoFigure>,
    ),
    OfStatistics(fn(&View<'_>, &Statistics) -> Result<Drawing, NoFigure>),
    Map(Colouring),
    Page,
    Violins(Category, Metric),
    Bars(Category),
}

#[derive(Clone, Copy)]
pub struct Figure(&'static str, Kind);

impl Figure {
    #[rustfmt::skip]
    pub const ALL: &[Self] = &[
        Self("matrix", Kind::OfView(sharing::matrix)),
        Self("degrees", Kind::OfPrograms(sharing::degrees, programs::degrees)),
        Self("classes", Kind::OfPrograms(sharing::classes, programs::classes)),
        Self("policies", Kind::OfPrograms(policies::policies, programs::policies)),
        Self("map-gpu", Kind::Map(Colouring::Gpu)),
        Self("map-sharing", Kind::Map(Colouring::Sharing)),
        Self("map-kind", Kind::Map(Colouring::Kind)),
        Self("map-holder", Kind::Map(Colouring::Holder)),
        Self("page", Kind::Page),
        Self("histograms", Kind::OfStatistics(histograms)),
        Self("bandwidth", Kind::OfStatistics(bandwidth)),
        Self("clusters", Kind::OfStatistics(clusters)),
        Self("kernel-violins", Kind::Violins(Category::Kernel, Metric::Duration)),
        Self("overhead-violins", Kind::Violins(Category::Kernel, Metric::Overhead)),
        Self("slack-violins", Kind::Violins(Category::Kernel, Metric::Slack)),
        Self("transfer-violins", Kind::Violins(Category::Transfer, Metric::Bandwidth)),
        Self("range-violins", Kind::Violins(Category::Range, Metric::Duration)),
        Self("kernel-bars", Kind::Bars(Category::Kernel)),
        Self("transfer-bars", Kind::Bars(Category::Transfer)),
        Self("range-bars", Kind::Bars(Category::Range)),
    ];

    pub const fn name(self) -> &'static str {
        self.0
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.0 == name)
    }

    pub const fn takes_page(self) -> bool {
        matches!(self.1, Kind::Page)
    }

    /// Whether it sets several runs side by side.
    pub const fn compares(self) -> bool {
        matches!(
            self.1,
            Kind::Violins(..) | Kind::Bars(_) | Kind::OfPrograms(..)
        )
    }

    /// The numbers of a figure that sets several programs side by side.
    pub fn chart(self, runs: &[(&str, &View<'_>)]) -> Option<Result<Chart, NoFigure>> {
        match (self.1, runs) {
            (Kind::OfPrograms(_, chart), [_, _, ..]) => Some(chart(runs)),
            _ => None,
        }
    }

    /// Of one or more runs, each with its name.
    pub fn draw(self, runs: &[(&str, &View<'_>)], page: Option<u64>) -> Result<Drawing, NoFigure> {
        match (self.1, runs) {
            (Kind::Violins(category, metric), [_, ..]) => across::violins(runs, category, metric),
            (Kind::Bars(category), [_, ..]) => across::bars(runs, category),
            (Kind::OfView(draw) | Kind::OfPrograms(draw, _), [(_, view)]) => draw(view),
            (Kind::OfPrograms(_, chart), [_, ..]) => Ok(chart(runs)?.drawing()),
            (Kind::OfStatistics(draw), [(_, view)]) => draw(view, &Statistics::of(view)),
            (Kind::Map(colouring), [(_, view)]) => maps::map(view, colouring),
            (Kind::Page, [(_, view)]) => page::page(view, page),
            _ => Err(NoFigure::SeveralTraces),
        }
    }
}
