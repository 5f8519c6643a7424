//! The arguments of a filter, test or function.

use super::{Function, Role};
use crate::expr::{
    Subject,
    budget::Budget,
    failure::{Outcome, Stop},
    members::Items,
    text::{Text, TextBuilder},
    value::Value,
};

const REST: &str = "...";

#[derive(Clone)]
pub struct Arguments<T> {
    /// Each with the position of its parameter. All that `...` takes have that one's.
    given: Box<[(usize, T)]>,
}

impl Function {
    fn parameter_names(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.split_ascii_whitespace().map(|name| name.trim_end_matches('?'))
    }

    fn position_of(&self, parameter: &str) -> Option<usize> {
        self.parameter_names().position(|name| name == parameter)
    }
}

impl<T> Arguments<T> {
    /// Gives each argument to its parameter, by name if it has one.
    pub fn bind<'n>(
        function: &Function,
        arguments: impl IntoIterator<Item = (Option<&'n str>, T)>,
    ) -> Result<Self, String> {
        let wrong = |what: &str| {
            let parameters = function.parameter_names().collect::<Vec<_>>().join(", ");
            format!("{} {what}; write {}({parameters})", function.name(), function.name())
        };
        let (rest, count) = (function.position_of(REST), function.parameter_names().count());
        let mut given: Vec<(usize, T)> = Vec::new();
        for (position, (name, value)) in arguments.into_iter().enumerate() {
            let parameter = match name {
                Some(name) => {
                    function.position_of(name).ok_or_else(|| wrong(&format!("has no argument {name}")))?
                }
                None => position.min(rest.unwrap_or(position)),
            };
            if parameter >= count
                || Some(parameter) != rest && given.iter().any(|(taken, _)| *taken == parameter)
            {
                return Err(wrong("has too many arguments"));
            }
            given.push((parameter, value));
        }
        for (position, parameter) in function.parameters.split_ascii_whitespace().enumerate() {
            if parameter != REST
                && !parameter.ends_with('?')
                && given.iter().all(|(taken, _)| *taken != position)
            {
                return Err(wrong(&format!("lacks its argument {parameter}")));
            }
        }
        Ok(Self { given: given.into() })
    }

    pub fn try_map<'s, U, E>(
        &'s self,
        mut change: impl FnMut(&'s T) -> Result<U, E>,
    ) -> Result<Arguments<U>, E> {
        let given = self.given.iter().map(|(parameter, value)| Ok((*parameter, change(value)?)));
        Ok(Arguments { given: given.collect::<Result<_, _>>()? })
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.given.iter().map(|(_, value)| value)
    }
}

pub struct Call<'a> {
    function: &'static Function,
    pub input: Value<'a>,
    arguments: Arguments<Value<'a>>,
    pub on: &'a Subject,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        function: &'static Function,
        input: Value<'a>,
        arguments: Arguments<Value<'a>>,
        on: &'a Subject,
    ) -> Self {
        Self { function, input, arguments, on }
    }

    pub fn budget(&self) -> &'a Budget {
        self.on.budget()
    }

    fn given(&self, parameter: &str) -> impl Iterator<Item = &Value<'a>> + use<'_, 'a> {
        let wanted =
            if self.arguments.given.is_empty() { None } else { self.function.position_of(parameter) };
        self.arguments
            .given
            .iter()
            .filter(move |(position, _)| Some(*position) == wanted)
            .map(|(_, value)| value)
    }

    pub fn argument(&self, parameter: &str) -> Option<&Value<'a>> {
        self.given(parameter).next()
    }

    /// An argument that has to be given.
    pub fn required(&self, parameter: &str) -> &Value<'a> {
        self.argument(parameter).unwrap_or(&Value::Null)
    }

    /// What `...` took.
    pub fn rest(&self) -> impl Iterator<Item = &Value<'a>> {
        self.given(REST)
    }

    /// Null counts as left out, here and in the two below.
    pub fn text_argument(&self, parameter: &str) -> Outcome<Option<Text<'a>>> {
        self.argument(parameter).filter(|value| !value.is_null()).map(|value| value.text(self.on)).transpose()
    }

    pub fn integer_argument(&self, parameter: &str) -> Outcome<Option<i64>> {
        self.argument(parameter)
            .filter(|value| !value.is_null())
            .map(|value| value.integer(self.budget()))
            .transpose()
    }

    pub fn count_argument(&self, parameter: &str) -> Outcome<Option<usize>> {
        let count = |number: i64| match number {
            ..0 => Err(Stop::because(format!("{parameter} is negative"))),
            _ => Ok(usize::try_from(number).unwrap_or(usize::MAX)),
        };
        self.integer_argument(parameter)?.map(count).transpose()
    }

    pub fn flag(&self, parameter: &str) -> Outcome<bool> {
        self.argument(parameter).map_or(Ok(false), |value| value.is_true(self.budget()))
    }

    /// The input as text, with one pass over it paid for.
    pub fn text(&self) -> Outcome<Text<'a>> {
        let text = self.input.text(self.on)?;
        self.budget().spend_on_bytes(text.len()).map(|()| text)
    }

    pub fn items(&self) -> Outcome<Items<'a>> {
        self.input.items(self.on)
    }

    /// An item, or its field at the path that the argument `attribute` names.
    pub fn attribute_of(&self, item: &Value<'a>) -> Outcome<Value<'a>> {
        self.text_argument("attribute")?.map_or_else(|| Ok(item.clone()), |path| item.at_path(&path, self.on))
    }

    /// The filter or test that the argument `name` names, with the rest as its arguments.
    pub fn delegate(&self, role: Role) -> Outcome<Option<impl Fn(Value<'a>) -> Outcome<Value<'a>>>> {
        let Some(name) = self.text_argument("name")? else { return Ok(None) };
        self.budget().spend(200 + name.len().saturating_mul(100))?;
        let function = Function::named(role, &name).map_err(Stop::because)?;
        if function.name() == "map" {
            return Err(Stop::because("map cannot apply map; write a loop"));
        }
        let arguments = Arguments::bind(function, self.rest().map(|value| (None, value.clone())))
            .map_err(Stop::because)?;
        Ok(Some(move |input: Value<'a>| {
            let input =
                if role == Role::Filter && !function.sees_absence() { input.or_null() } else { input };
            self.budget().spend(arguments.given.len())?;
            match function.apply(input, arguments.clone(), self.on) {
                Err(Stop::Absent(place)) => Ok(Value::Unknown(place)),
                result => result,
            }
        }))
    }

    pub fn make_text(&self, write: impl FnOnce(&mut TextBuilder<'a>) -> Outcome<()>) -> Outcome<Value<'a>> {
        let mut text = TextBuilder::new(self.budget())?;
        write(&mut text).map(|()| Value::Text(text.finish()))
    }

    pub fn make_list(&self, items: impl IntoIterator<Item = Outcome<Value<'a>>>) -> Outcome<Value<'a>> {
        Value::list(items, self.budget())
    }
}
