//! The passes over a view that a report may need. Each runs once, and only if it is asked for.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use uvmprof_analysis::diagnosis::{Diagnosis, SteadyUse};
use uvmprof_analysis::memory::{Advice, Class, Movement, Unused, advise};
use uvmprof_analysis::statistics::Statistics;
use uvmprof_analysis::{AllocationDetail, Bound, Flow, FunctionUse, Part, WeightedSharing};
use uvmprof_trace::AllocationId;

use crate::Report;
use crate::modelled::{Modelled, model_of};

/// Of one allocation, or of several on one page together.
pub type DetailEntry = (Vec<AllocationId>, AllocationDetail);

macro_rules! answers {
    ($report:ident; $($name:ident: $type:ty = $work:expr;)*) => {
        #[derive(Default)]
        pub struct Answers<'v> {
            $($name: OnceLock<$type>,)*
        }

        impl<'v> Report<'v> {
            $(pub(crate) fn $name(&self) -> &$type {
                let $report = self;
                self.answers.$name.get_or_init(|| $work)
            })*

            /// Works them all out, in parallel.
            pub(crate) fn answer_all(&self) {
                rayon::scope_fifo(|scope| { $(scope.spawn_fifo(|_| _ = self.$name());)* });
            }
        }
    };
}

// One that another needs must not run in parallel itself, or a thread could come to wait for itself.
answers! {
    it;
    advice: Vec<Advice> = model_of(it.view).and_then(|model| advise(it.view, &model)).unwrap_or_default();
    modelled: Option<Modelled> = Modelled::of(it.view);
    movement: Option<Movement> = Movement::of(it.view);
    diagnosis: Option<Diagnosis> = model_of(it.view).map(|model| Diagnosis::of(it.view, &model, it.steady_use(), it.unused().as_ref()));
    steady_use: SteadyUse<'v> = SteadyUse::of(it.view);
    unused: Option<BTreeMap<Option<AllocationId>, Unused>> = Unused::of_each(it.view);
    statistics: Statistics = Statistics::of(it.view);
    ranges: Vec<Part<'v>> = it.view.ranges_and_phases();
    classes: BTreeMap<AllocationId, Class> = Class::of_each(it.view, &it.sharing);
    details: Vec<DetailEntry> = Vec::from_iter(it.view.allocation_details());
    bounds: Vec<Bound> = it.view.bounds();
    library_functions: Vec<FunctionUse<'v>> = it.view.library_functions();
    flow: Flow = Flow::of(it.view);
    weighted: Option<WeightedSharing> = WeightedSharing::of(it.view);
}
