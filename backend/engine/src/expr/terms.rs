//! How much memory expressions would take once compiled, told without compiling them.

use std::collections::BTreeMap;

use minijinja::machinery::tokenize;
use switchboard_shared::{Name, limits::EXPRESSION_BYTES};

use super::secrets::{self, Piece, Secrets};

/// About what one term takes in a compiled tree.
const BYTES_PER_TERM: usize = 32;

/// Counts terms: names, values, signs, and the stretches of a template's own text.
pub struct TermCounter<'c> {
    secrets: &'c Secrets,
    /// What each use of a `${NAME}` adds, since it may be compiled to a copy of its value, or to that value's tree.
    of_variables: BTreeMap<&'c Name, usize>,
}

impl<'c> TermCounter<'c> {
    pub fn new(secrets: &'c Secrets) -> Self {
        let terms = |value: &str| tokens(value, true) + value.len() / BYTES_PER_TERM;
        let variables = secrets.iter().filter(|(name, _)| name.variable().is_some());
        Self { secrets, of_variables: variables.map(|(name, value)| (name, terms(value.expose()))).collect() }
    }

    pub fn in_expression(&self, text: &str) -> usize {
        self.count(text, true)
    }

    pub fn in_template(&self, text: &str) -> usize {
        self.count(text, false)
    }

    fn count(&self, text: &str, is_expression: bool) -> usize {
        // A longer text is never compiled.
        if text.len() > EXPRESSION_BYTES {
            return 0;
        }
        let mut of_variables = 0;
        let stand_in = |piece| match piece {
            Piece::Plain(text) => text,
            Piece::Variable { name, .. } => {
                of_variables += self.of_variables.get(name).unwrap_or(&0);
                "_"
            }
        };
        let plain: String = secrets::pieces(text, self.secrets).into_iter().map(stand_in).collect();
        tokens(&plain, is_expression) + of_variables
    }
}

fn tokens(text: &str, is_expression: bool) -> usize {
    tokenize(text, is_expression, Default::default()).map_while(Result::ok).count()
}
