//! One intercepted function, and how a row of the table spells several.

use crate::call::Call;
use crate::footprint::Footprint;
use crate::pools::PoolChange;

/// Gives `None` if the arguments do not tell what the call touches.
pub type Rule = fn(&Call<'_>, &mut Footprint) -> Option<()>;

/// All but [`Self::Pool`] count only if the call gives status 0.
#[derive(Clone, Copy)]
pub enum Effect {
    /// The kernels that it launches touch these pages.
    Touches(Rule),
    /// The same, but within a group they are launched by the call that ends it.
    Collective(Rule),
    StartsGroup,
    EndsGroup,
    /// It sets up what later calls touch.
    Plans(fn(&Call<'_>)),
    Pool(fn(&Call<'_>) -> Option<PoolChange>),
}

pub struct Routine {
    pub name: String,
    /// Those that are integers or pointers, in order.
    pub parameters: Vec<&'static str>,
    /// The letter of BLAS for its elements' type, unless its arguments give that.
    pub letter: Option<char>,
    pub effect: Effect,
}

impl Routine {
    /// Whether its counts have 64 bits.
    pub fn is_wide(&self) -> bool {
        self.name.ends_with("64")
    }

    /// In `names`, `[SD]` stands for each of these letters in turn.
    pub(crate) fn family(names: &str, parameters: &'static str, effect: Effect) -> Vec<Self> {
        let spellings = names.split_whitespace().flat_map(|name| {
            let parts = name
                .split_once('[')
                .and_then(|(head, rest)| Some((head, rest.split_once(']')?)));
            match parts {
                Some((head, (letters, tail))) => Vec::from_iter(
                    letters
                        .chars()
                        .map(|it| (format!("{head}{it}{tail}"), Some(it.to_ascii_uppercase()))),
                ),
                None => vec![(name.into(), None)],
            }
        });
        Vec::from_iter(spellings.map(|(name, letter)| Self {
            name,
            parameters: parameters.split_whitespace().collect(),
            letter,
            effect,
        }))
    }
}
