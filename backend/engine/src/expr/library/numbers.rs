//! Filters and functions for numbers.

use bigdecimal::{BigDecimal, RoundingMode, Zero};

use super::{Call, Function};
use crate::expr::{
    failure::{Outcome, Stop, fail},
    number::rounded,
    operators,
    text::Text,
    time,
    tree::Arithmetic,
    value::Value,
};

pub const FILTERS: &[Function] = &[
    Function {
        names: "float",
        parameters: "default?",
        example: (r#"["19.90" | float, none | float, "n/a" | float(-1)]"#, "[19.9,0,-1]"),
        run: |call| convert(call, Ok),
    },
    Function {
        names: "int",
        parameters: "default? base?",
        example: (r#"["19.90" | int, "ff" | int(base=16)]"#, "[19,255]"),
        run: |call| match call.integer_argument("base")?.filter(|base| *base != 10) {
            Some(base) if !call.input.is_null() => int_in_base(call, base),
            _ => convert(call, |number| rounded(&number, 0, RoundingMode::Down)),
        },
    },
    Function {
        names: "round",
        parameters: "precision? method?",
        example: (r#"["2.675" | round(2), 2.1 | round(0, "ceil")]"#, "[2.68,3]"),
        run: |call| {
            let mode = match call.text_argument("method")?.as_deref().unwrap_or("common") {
                "common" => RoundingMode::HalfUp,
                "ceil" => RoundingMode::Ceiling,
                "floor" => RoundingMode::Floor,
                _ => return fail("there is no such method; write common, ceil or floor"),
            };
            let places = call.integer_argument("precision")?.unwrap_or(0);
            compute(call, |number| rounded(&number, places, mode))
        },
    },
    Function {
        names: "abs",
        parameters: "",
        example: (r#""-5.50" | abs"#, "5.5"),
        run: |call| compute(call, |it| Ok(it.abs())),
    },
    Function {
        names: "sum",
        parameters: "attribute? start?",
        example: (r#"[{"price": "19.99"}, {"price": "5.00"}] | sum(attribute="price")"#, "24.99"),
        run: |call| {
            let start = call.argument("start").cloned().unwrap_or(Value::Number(Text::Borrowed("0")));
            call.items()?.each().try_fold(start, |total, item| match call.attribute_of(&item?)?.or_null() {
                Value::Null => Ok(total),
                item => operators::compute(&total, Arithmetic::Add, &item, call.on),
            })
        },
    },
];

pub const FUNCTIONS: &[Function] = &[Function {
    names: "range",
    parameters: "start stop? step?",
    example: ("[range(3), range(5, 0, -2)]", "[[0,1,2],[5,3,1]]"),
    run: |call| {
        let (first, step) =
            (call.integer_argument("start")?.unwrap_or(0), call.integer_argument("step")?.unwrap_or(1));
        let (start, stop) = call.integer_argument("stop")?.map_or((0, first), |stop| (first, stop));
        if step == 0 {
            return fail("a range has the step 0");
        }
        let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
        let within = numbers.take_while(|number| if step > 0 { *number < stop } else { *number > stop });
        call.make_list(within.map(|number| Value::of_integer(number, call.budget())))
    },
}];

/// Null stays null, as it does in all arithmetic.
fn compute<'a>(
    call: &Call<'a>,
    change: impl FnOnce(BigDecimal) -> Outcome<BigDecimal>,
) -> Outcome<Value<'a>> {
    if call.input.is_null() {
        return Ok(Value::Null);
    }
    Value::of_decimal(change(call.input.number()?.decimal(call.budget())?)?, call.budget())
}

/// Null is 0, and a time is its Unix seconds.
fn convert<'a>(call: &Call<'a>, change: fn(BigDecimal) -> Outcome<BigDecimal>) -> Outcome<Value<'a>> {
    let number = match (&call.input, call.argument("default")) {
        (Value::Time(time), _) => time::unix_seconds(*time),
        (input, Some(default)) if input.as_number().is_none() => return Ok(default.clone()),
        (Value::Null, _) => BigDecimal::zero(),
        (input, _) => input.number()?.decimal(call.budget())?,
    };
    Value::of_decimal(change(number)?, call.budget())
}

fn int_in_base<'a>(call: &Call<'a>, base: i64) -> Outcome<Value<'a>> {
    let base = u32::try_from(base).ok().filter(|base| (2..=36).contains(base));
    let base = base.ok_or_else(|| Stop::because("a base must be from 2 to 36"))?;
    let text = call.text()?;
    let digits = text.trim().strip_prefix("0x").filter(|_| base == 16).unwrap_or(text.trim());
    match (i128::from_str_radix(digits, base), call.argument("default")) {
        (Ok(number), _) => Value::of_decimal(number.into(), call.budget()),
        (Err(_), Some(default)) => Ok(default.clone()),
        (Err(_), None) => fail("a text is no number in this base"),
    }
}
