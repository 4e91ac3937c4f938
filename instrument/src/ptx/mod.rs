//! The PTX rewriter. It only inserts, and adds no line.

mod classify;
mod limit_registers;
mod locate;
mod mark_kernels;
mod scopes;

use std::collections::HashMap;

use uvmprof_ptx::{Body, Module, ParseError, Rewrite, StatementKind};
use uvmprof_runtime_device::{self as device, Access, Marker, RECORDER_VARIABLE, Unprobed};

use self::classify::{Effect, classify};
pub use self::limit_registers::RegisterUse;
use self::scopes::Scopes;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the PTX: {0}")]
    Parse(#[from] ParseError),
    #[error("the PTX has no sm_NN in its .target")]
    NoTarget,
}

pub struct Instrumented {
    pub text: String,
    /// Each kernel that can make accesses which no probe sees.
    pub unprobed: Vec<(String, Vec<Unprobed>)>,
}

/// Puts a probe before each instruction that may reach global memory. Text that already has
/// probes comes back as it is.
pub fn instrument(source: &str, registers: &RegisterUse) -> Result<Instrumented, Error> {
    let module = uvmprof_ptx::parse(source)?;
    if module
        .variables()
        .any(|variable| variable.name.as_bytes() == RECORDER_VARIABLE.to_bytes())
    {
        return Ok(Instrumented {
            text: source.into(),
            unprobed: Vec::new(),
        });
    }
    let probes = Probes::new(architecture(&module).ok_or(Error::NoTarget)?);

    let mut rewrite = Rewrite::new(source);
    rewrite.insert(
        module.header_end(),
        format!(" {}", device::module_prologue()),
    );
    let mut scopes = Scopes::new(&module);
    let mut markers = HashMap::new();
    for function in module.functions() {
        if let Some(body) = &function.body {
            scopes.open();
            scopes.declare(&function.parameters);
            scopes.declare(&function.results);
            markers.insert(
                function.name,
                probe_body(body, &probes, &mut scopes, &mut rewrite),
            );
            scopes.close();
        }
    }
    let unprobed = mark_kernels::mark_kernels(&module, &markers, &mut rewrite);
    limit_registers::limit_registers(&module, registers, &mut rewrite);
    Ok(Instrumented {
        text: rewrite.to_string(),
        unprobed,
    })
}

/// The 90 of `.target sm_90a`.
fn architecture(module: &Module<'_>) -> Option<u32> {
    let number = module
        .target()
        .iter()
        .find_map(|name| name.strip_prefix("sm_"))?;
    number.trim_end_matches(char::is_alphabetic).parse().ok()
}

struct Probes {
    prologue: String,
    by_access: [String; 3],
}

impl Probes {
    fn new(sm: u32) -> Self {
        Self {
            prologue: device::function_prologue(),
            by_access: [Access::Read, Access::Write, Access::Update]
                .map(|access| device::probe(access, sm)),
        }
    }
}

/// Returns what the body does that could not be probed.
fn probe_body<'m>(
    body: &'m Body<'m>,
    probes: &Probes,
    scopes: &mut Scopes<'m>,
    rewrite: &mut Rewrite<'_>,
) -> Marker {
    let mut marker = Marker::default();
    let mut prologue = Some(&probes.prologue);
    for statement in &body.statements {
        match &statement.kind {
            StatementKind::Open => scopes.open(),
            StatementKind::Close => scopes.close(),
            StatementKind::Variables(variables) => scopes.declare(variables),
            StatementKind::Instruction(instruction) => match classify(instruction) {
                Effect::None => {}
                Effect::Unprobed(kind) => marker.add(kind),
                Effect::Touches(touch) => {
                    let Some(locate) = locate::locate(instruction, &touch, scopes) else {
                        continue;
                    };
                    if let Some(prologue) = prologue.take() {
                        rewrite.insert(body.span.start + 1, format!(" {prologue} "));
                    }
                    let probe =
                        probes.by_access[touch.access as usize].replace("${locate}", &locate);
                    rewrite.insert(statement.span.start, probe + " ");
                }
            },
            _ => {}
        }
    }
    marker
}
