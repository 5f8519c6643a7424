//! The tests, and the filters that take any value.

use super::{Call, Function, patterns};
use crate::expr::{
    failure::Outcome,
    number::Number,
    operators,
    text::Text,
    tree::{Arithmetic, Comparison},
    value::Value,
    write,
};

pub const FILTERS: &[Function] = &[
    Function {
        names: "default d",
        parameters: "value? also_for_false?",
        example: (
            r#"[body.none.at.all | default("-"), "" | default("-"), "" | default("-", true)]"#,
            r#"["-","","-"]"#,
        ),
        run: |call| {
            let is_missing = !call.input.is_present()
                || call.input.is_null()
                || call.flag("also_for_false")? && !call.input.is_true(call.budget())?;
            let empty = Value::Text(Text::Borrowed(""));
            Ok(if is_missing { call.argument("value").unwrap_or(&empty) } else { &call.input }.clone())
        },
    },
    Function {
        names: "string pprint",
        parameters: "",
        example: ("1.50 | string", r#""1.50""#),
        run: |call| call.text().map(Value::Text),
    },
    Function {
        names: "bool",
        parameters: "",
        example: (r#"["yes" | bool, "false" | bool, "0" | bool]"#, "[true,false,false]"),
        run: |call| {
            let spells_false =
                operators::compare(&call.input, Comparison::Equal, &Value::Bool(false), call.on)?;
            Ok(Value::Bool(!spells_false && call.input.is_true(call.budget())?))
        },
    },
    Function {
        names: "tojson",
        parameters: "",
        example: (r#""Sent " ~ {"a": [1, none]} | tojson"#, r#""Sent {\"a\":[1,null]}""#),
        run: |call| Ok(Value::Text(write::compact_json(&call.input, call.on)?.finish_as_json())),
    },
    Function {
        names: "safe",
        parameters: "",
        example: (r#""<b>" | safe"#, r#""<b>""#),
        run: |call| Ok(call.input.clone()),
    },
];

const fn test(
    names: &'static str,
    parameters: &'static str,
    example: &'static str,
    run: for<'a> fn(&Call<'a>) -> Outcome<Value<'a>>,
) -> Function {
    Function { names, parameters, example: (example, "true"), run }
}

pub const TESTS: &[Function] = &[
    test("defined", "", "none is defined", |call| yes_if(call.input.is_present())),
    test("undefined", "", "body.none.at.all is undefined", |call| yes_if(!call.input.is_present())),
    test("none", "", "none is none", |call| yes_if(call.input.is_null())),
    test("true", "", "true is true", |call| yes_if(matches!(call.input, Value::Bool(true)))),
    test("false", "", "false is false", |call| yes_if(matches!(call.input, Value::Bool(false)))),
    test("boolean", "", "false is boolean", |call| yes_if(matches!(call.input, Value::Bool(_)))),
    test("number", "", r#"5 is number and "5" is not number"#, |call| {
        yes_if(matches!(call.input, Value::Number(_)))
    }),
    test("integer int", "", "5 is integer", |call| yes_if(has_fraction(&call.input) == Some(false))),
    test("float", "", "5.5 is float", |call| yes_if(has_fraction(&call.input) == Some(true))),
    test("string", "", r#""5" is string"#, |call| yes_if(matches!(call.input, Value::Text(_)))),
    test("sequence", "", "[1] is sequence", |call| yes_if(call.input.is_list())),
    test("mapping", "", r#"{"a": 1} is mapping"#, |call| yes_if(call.input.is_object())),
    test("iterable", "", r#""ab" is iterable"#, |call| {
        yes_if(call.input.is_list() || call.input.is_object() || matches!(call.input, Value::Text(_)))
    }),
    test("startingwith", "text", r#""orders/paid" is startingwith("orders/")"#, |call| {
        has_part(call, |text, part| text.starts_with(part))
    }),
    test("endingwith", "text", r#""a@example.com" is endingwith(".com")"#, |call| {
        has_part(call, |text, part| text.ends_with(part))
    }),
    test("matching", "pattern", r#""Fix AB-12" is matching("[A-Z]+-[0-9]+")"#, patterns::is_matching),
    test("lower", "", r#""abc" is lower"#, |call| {
        has_only_case(call, char::is_lowercase, char::is_uppercase)
    }),
    test("upper", "", r#""ABC" is upper"#, |call| {
        has_only_case(call, char::is_uppercase, char::is_lowercase)
    }),
    test("odd", "", r#""3" is odd"#, |call| leaves(call, &number("2"), "1")),
    test("even", "", "4 is even", |call| leaves(call, &number("2"), "0")),
    test("divisibleby", "number", "9 is divisibleby(3)", |call| leaves(call, call.required("number"), "0")),
    test("eq equalto == sameas", "other", r#""5.0" is eq(5)"#, |call| compare(call, Comparison::Equal)),
    test("ne !=", "other", "4 is ne(5)", |call| compare(call, Comparison::NotEqual)),
    test("lt lessthan <", "other", "4 is lt(5)", |call| compare(call, Comparison::Less)),
    test("le <=", "other", "5 is le(5)", |call| compare(call, Comparison::LessOrEqual)),
    test("gt greaterthan >", "other", "6 is gt(5)", |call| compare(call, Comparison::Greater)),
    test("ge >=", "other", "5 is ge(5)", |call| compare(call, Comparison::GreaterOrEqual)),
    test("in", "other", "5 is in([4, 5])", |call| compare(call, Comparison::In)),
];

fn yes_if<'a>(holds: bool) -> Outcome<Value<'a>> {
    Ok(Value::Bool(holds))
}

fn number<'a>(digits: &'static str) -> Value<'a> {
    Value::Number(Text::Borrowed(digits))
}

fn has_fraction(value: &Value) -> Option<bool> {
    let Value::Number(digits) = value else { return None };
    Number::spelled_by(digits).map(|_| digits.contains(['.', 'e', 'E']))
}

fn compare<'a>(call: &Call<'a>, comparison: Comparison) -> Outcome<Value<'a>> {
    operators::compare(&call.input, comparison, call.required("other"), call.on).map(Value::Bool)
}

fn has_part<'a>(call: &Call<'a>, has: fn(&str, &str) -> bool) -> Outcome<Value<'a>> {
    let Some(part) = call.text_argument("text")?.filter(|_| !call.input.is_null()) else {
        return yes_if(false);
    };
    call.budget().spend_on_bytes(part.len())?;
    yes_if(has(&call.input.text(call.on)?, &part))
}

fn has_only_case<'a>(
    call: &Call<'a>,
    wanted: fn(char) -> bool,
    other: fn(char) -> bool,
) -> Outcome<Value<'a>> {
    let text = call.text()?;
    call.budget().spend(text.len() / 2)?;
    yes_if(text.contains(wanted) && !text.contains(other))
}

fn leaves<'a>(call: &Call<'a>, divisor: &Value<'a>, remainder: &'static str) -> Outcome<Value<'a>> {
    if call.input.as_number().is_none() {
        return yes_if(false);
    }
    let rest = operators::compute(&call.input, Arithmetic::Remainder, divisor, call.on)?;
    operators::compare(&rest, Comparison::Equal, &number(remainder), call.on).map(Value::Bool)
}
