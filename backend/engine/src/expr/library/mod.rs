//! Filters, tests and functions. Their tables also make docs/expressions.md, whose examples are run as tests.

mod call;
mod conditions;
mod lists;
mod numbers;
mod patterns;
mod printf;
mod sorting;
mod texts;
mod times;

pub use call::{Arguments, Call};

use super::{
    Subject,
    failure::{Outcome, Stop},
    text::Text,
    tree::{Kind, Node},
    value::Value,
};
use crate::base::suggestion;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// `value | name`
    Filter,
    /// `value is name`
    Test,
    /// `name()`
    Function,
}

pub struct Function {
    /// With spaces between them. The first is the usual one.
    pub names: &'static str,
    /// With spaces between them. `?` ends one that can be left out. `...` takes any number of values, and those
    /// after it must be named.
    pub parameters: &'static str,
    /// An expression and the JSON that it gives.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the docs and their test read it"))]
    pub example: (&'static str, &'static str),
    run: for<'a> fn(&Call<'a>) -> Outcome<Value<'a>>,
}

/// Each table with its heading in the docs.
pub static TABLES: [(Role, &str, &[Function]); 9] = [
    (Role::Filter, "Filters for any value", conditions::FILTERS),
    (Role::Filter, "Filters for text", texts::FILTERS),
    (Role::Filter, "Filters with patterns", patterns::FILTERS),
    (Role::Filter, "Filters for numbers", numbers::FILTERS),
    (Role::Filter, "Filters for times", times::FILTERS),
    (Role::Filter, "Filters for lists and objects", lists::FILTERS),
    (Role::Filter, "Filters that sort and group", sorting::FILTERS),
    (Role::Test, "Tests", conditions::TESTS),
    (Role::Function, "Functions", numbers::FUNCTIONS),
];

impl Function {
    pub fn named(role: Role, name: &str) -> Result<&'static Self, String> {
        let all = || TABLES.iter().filter(|(of, ..)| *of == role).flat_map(|(.., table)| *table);
        all().find(|function| function.names.split(' ').any(|known| known == name)).ok_or_else(|| {
            let hint = Some(suggestion(name, all().map(Self::name))).filter(|hint| hint.ends_with('?'));
            let what = if role == Role::Test { "test" } else { "filter" };
            let hint = hint.as_deref().unwrap_or("; docs/expressions.md lists them");
            format!("there is no {what} named {}{hint}", name.chars().take(40).collect::<String>())
        })
    }

    pub fn name(&self) -> &'static str {
        self.names.split_once(' ').map_or(self.names, |(first, _)| first)
    }

    /// Any other gives an unknown value when its input or an argument is absent.
    pub fn sees_absence(&self) -> bool {
        matches!(self.name(), "default" | "defined" | "undefined")
    }

    pub fn apply<'a>(
        &'static self,
        input: Value<'a>,
        arguments: Arguments<Value<'a>>,
        on: &'a Subject,
    ) -> Outcome<Value<'a>> {
        on.budget().spend(8)?;
        if !self.sees_absence() {
            [&input].into_iter().chain(arguments.all()).try_for_each(|value| value.present().map(drop))?;
        }
        (self.run)(&Call::new(self, input, arguments, on))
    }

    /// Finds a wrong pattern, zone or name before any event comes. No filter or test fails on null, so if one
    /// does with constant arguments, the fault lies in those.
    pub fn try_out(&'static self, arguments: &Arguments<Node>) -> Result<(), String> {
        let constants = arguments.try_map(|node| match &node.kind {
            Kind::Text(text) => Ok(Value::Text(Text::Borrowed(text))),
            Kind::Number(digits) => Ok(Value::Number(Text::Borrowed(digits))),
            Kind::Bool(flag) => Ok(Value::Bool(*flag)),
            _ => Err(()),
        });
        let Some(constants) = constants.ok().filter(|it| it.all().next().is_some() && self.name() != "range")
        else {
            return Ok(());
        };
        let name = switchboard_shared::Name::built_in_source();
        let nothing = Subject::new(name, Default::default(), Default::default(), Default::default());
        match self.apply(Value::Null, constants, &nothing) {
            Err(Stop::Failed(cause, _)) => Err(format!("in {}, {cause}", self.name())),
            _ => Ok(()),
        }
    }
}
