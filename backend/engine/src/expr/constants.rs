//! The quoted texts in an expression that show it cannot do what its author meant.
//!
//! Such an expression still compiles, so that a stored one behaves as it did. Only a plan refuses it.

use super::{
    Expression, Purpose,
    tree::{Comparison, Kind, Node, Operator, Variable},
};

impl Expression {
    pub fn check_constants(&self) -> Result<(), String> {
        let purpose = self.purpose;
        let is_text = |node: &&Node| matches!(node.kind, Kind::Text(_));
        match &self.node.kind {
            Kind::Text(text) if matches!(purpose, Purpose::Route | Purpose::Id) || names_a_variable(text) => {
                let fix = match self.as_written(&self.node).filter(|text| names_a_variable(text)) {
                    Some(text) => format!("remove the quotes around {text}"),
                    None => "write an expression on the event, such as body.id, without quotes".into(),
                };
                Err(format!("it is one quoted text, which is the same for every event; {fix}"))
            }
            _ if purpose == Purpose::Route && conditions_in(&self.node).iter().any(is_text) => Err(
                r#"a quoted text stands as a condition of its own, which no event changes; compare it, as in body.country in ["DE", "AT"]"#.into(),
            ),
            _ => Ok(()),
        }
    }

    /// The texts that a filter expects the whole of `type` to be, or not to be.
    pub fn compared_types(&self) -> Vec<&str> {
        let is_type = |node: &Node| matches!(node.kind, Kind::Variable(Variable::Type));
        let mut compared = Vec::new();
        for condition in conditions_in(&self.node) {
            let Kind::Compare(left, rest) = &condition.kind else { continue };
            match &**rest {
                [(Comparison::Equal | Comparison::NotEqual, right)] if is_type(left) => compared.push(right),
                [(Comparison::Equal | Comparison::NotEqual, right)] if is_type(right) => {
                    compared.push(&**left)
                }
                [(Comparison::In | Comparison::NotIn, Node { kind: Kind::List(items), .. })]
                    if is_type(left) =>
                {
                    compared.extend(items);
                }
                _ => {}
            }
        }
        compared.into_iter().filter_map(|node| self.as_written(node)).collect()
    }

    /// A text that a message may quote, which one from the environment is not.
    fn as_written<'e>(&self, node: &'e Node) -> Option<&'e str> {
        match &node.kind {
            Kind::Text(text) if self.source.contains(&**text) || !self.source.contains("${") => Some(text),
            _ => None,
        }
    }
}

/// What `and`, `or` and `not` combine.
fn conditions_in(node: &Node) -> Vec<&Node> {
    match &node.kind {
        Kind::Not(operand) => conditions_in(operand),
        Kind::Chain(first, rest) if rest.iter().all(|(it, _)| matches!(it, Operator::And | Operator::Or)) => {
            [&**first].into_iter().chain(rest.iter().map(|(_, node)| node)).flat_map(conditions_in).collect()
        }
        _ => vec![node],
    }
}

/// Whether a text reads as an expression on the event, as `body.id` does and `user.id` does not.
fn names_a_variable(text: &str) -> bool {
    let is_path = |word: &str| {
        word.split_once(['.', '[']).is_some_and(|(owner, _)| matches!(owner, "body" | "headers" | "query"))
    };
    let mut words = text.split(|it: char| it.is_whitespace() || "(~|+{".contains(it));
    words.clone().next().and_then(Variable::named).is_some() || words.any(is_path)
}
