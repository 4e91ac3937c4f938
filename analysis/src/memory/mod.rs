//! Where managed pages lived, and why they moved.

mod advice;
mod audit;
mod causes;
mod classes;
mod conservation;
mod history;
mod measured;
mod model_error;
mod movement;
mod origins;
mod ping_pong;
mod selection;
mod spans;
mod story;
mod unfaulted;

pub use advice::{
    Advice, Call, Device, Launches, Part, Place, Plan, Remedy, Verb, advise, unseen_on_cpu,
};
pub(crate) use audit::Audit;
pub use audit::Completeness;
pub use causes::{Explained, Unused, explain};
pub use classes::{Class, Pattern, Usage, Users};
pub use history::{History, Source};
pub use model_error::{Compared, ModelError};
pub use movement::{Contended, Movement, Tally};
pub use origins::{Origin, Origins};
pub(crate) use ping_pong::owners;
pub use ping_pong::{MoveCounts, PingPong};
pub(crate) use selection::{Selection, span};
pub use spans::regroup;
pub(crate) use spans::update;
pub use story::{PageEvent, Story};
pub use unfaulted::Touches;
pub use uvmprof_model::{
    Cost, Costs, Estimate, Interconnect, Machine, Model, Parameter, Policy, Repeated, Residence,
    Row, Scenario, policy,
};
