//! Filters for lists and objects.

use super::{Call, Function, Role};
use crate::expr::{
    failure::{Outcome, Stop},
    value::Value,
};

pub const FILTERS: &[Function] = &[
    Function {
        names: "length count",
        parameters: "",
        example: (r#"[[7, 8] | length, "Ölz" | length, none | length]"#, "[2,3,0]"),
        run: |call| Value::of_integer(call.input.length(call.on)? as i64, call.budget()),
    },
    Function {
        names: "first",
        parameters: "",
        example: ("[7, 8] | first", "7"),
        run: |call| call.input.item_at(0, call.on),
    },
    Function {
        names: "last",
        parameters: "",
        example: ("[7, 8] | last", "8"),
        run: |call| call.input.item_at(-1, call.on),
    },
    Function {
        names: "attr",
        parameters: "name",
        example: (r#"{"a": 1} | attr("a")"#, "1"),
        run: |call| match call.input {
            Value::Null => Ok(Value::Null),
            _ => call.input.member(&call.required("name").text(call.on)?, call.on),
        },
    },
    Function {
        names: "list",
        parameters: "",
        example: (r#"{"a": 1} | list"#, r#"["a"]"#),
        run: |call| {
            if call.input.is_list() { Ok(call.input.clone()) } else { call.make_list(call.items()?.each()) }
        },
    },
    Function { names: "items", parameters: "", example: (r#"{"a": 1} | items"#, r#"[["a",1]]"#), run: pairs },
    Function {
        names: "reverse",
        parameters: "",
        example: ("[7, 8] | reverse", "[8,7]"),
        run: |call| call.input.slice([None, None, Some(-1)], call.on),
    },
    Function {
        names: "join",
        parameters: "d? attribute?",
        example: (r#"["a", 1, true] | join(", ")"#, r#""a, 1, true""#),
        run: |call| {
            let separator = call.text_argument("d")?;
            call.make_text(|out| {
                for (position, item) in call.items()?.each().enumerate() {
                    out.push(separator.as_deref().filter(|_| position > 0).unwrap_or_default())?;
                    out.push(&call.attribute_of(&item?)?.or_null().text(call.on)?)?;
                }
                Ok(())
            })
        },
    },
    Function {
        names: "map",
        parameters: "name? ... attribute? default?",
        example: (r#"[{"sku": "a"}, {}] | map(attribute="sku", default="-") | map("upper")"#, r#"["A","-"]"#),
        run: map,
    },
    Function {
        names: "select",
        parameters: "name? ...",
        example: (r#"[["a", "", none] | select, [1, 2, 3] | select(">", 1)]"#, r#"[["a"],[2,3]]"#),
        run: |call| select(call, true),
    },
    Function {
        names: "reject",
        parameters: "name? ...",
        example: (r#"[1, 2, 3] | reject("odd")"#, "[2]"),
        run: |call| select(call, false),
    },
    Function {
        names: "selectattr",
        parameters: "attribute name? ...",
        example: (r#"[{"n": "5"}, {"n": "50"}] | selectattr("n", ">", 10)"#, r#"[{"n":"50"}]"#),
        run: |call| select(call, true),
    },
    Function {
        names: "rejectattr",
        parameters: "attribute name? ...",
        example: (r#"[{"gift": true}, {}] | rejectattr("gift")"#, "[{}]"),
        run: |call| select(call, false),
    },
    Function {
        names: "chain",
        parameters: "...",
        example: (r#"[[1] | chain([2]), {"a": 1} | chain({"b": 2})]"#, r#"[[1,2],{"a":1,"b":2}]"#),
        run: chain,
    },
    Function {
        names: "zip",
        parameters: "...",
        example: (r#"[1, 2] | zip(["a", "b"])"#, r#"[[1,"a"],[2,"b"]]"#),
        run: zip,
    },
    Function {
        names: "batch",
        parameters: "size fill_with?",
        example: ("[1, 2, 3] | batch(2)", "[[1,2],[3]]"),
        run: |call| {
            let (size, length) = (positive(call, "size")?, call.items()?.len());
            in_parts(call, (0..length).step_by(size).map(|start| size.min(length - start)), size)
        },
    },
    Function {
        names: "slice",
        parameters: "parts fill_with?",
        example: ("[1, 2, 3, 4] | slice(3)", "[[1,2],[3],[4]]"),
        run: |call| {
            let (parts, length) = (positive(call, "parts")?, call.items()?.len());
            let sizes = (0..parts)
                .take_while(|_| length > 0)
                .map(|part| length / parts + usize::from(part < length % parts));
            in_parts(call, sizes, length.div_ceil(parts))
        },
    },
];

/// An object's fields, each as a list of its name and value.
pub fn pairs<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let fields = call.input.fields(call.on)?;
    call.make_list(
        fields
            .map(|field| field.and_then(|(name, value)| call.make_list([Ok(Value::Text(name)), Ok(value)]))),
    )
}

fn map<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let filter = call.delegate(Role::Filter)?;
    let change = |item: Value<'a>| match (call.attribute_of(&item)?, &filter, call.argument("default")) {
        (value, _, Some(default)) if !value.is_present() || value.is_null() => Ok(default.clone()),
        (value, Some(filter), _) => filter(value),
        (value, ..) => Ok(value),
    };
    call.make_list(call.items()?.each().map(|item| change(item?)))
}

fn select<'a>(call: &Call<'a>, wanted: bool) -> Outcome<Value<'a>> {
    let test = call.delegate(Role::Test)?;
    let asks_for_absence = matches!(call.text_argument("name")?.as_deref(), Some("defined" | "undefined"));
    let path = call.text_argument("attribute")?;
    let keep = |item: Value<'a>| {
        let value = match &path {
            Some(path) if !asks_for_absence => item.at_path_through_null(path, call.on)?,
            _ => call.attribute_of(&item)?,
        };
        let verdict = match &test {
            Some(test) => test(value)?,
            None => value,
        };
        Ok((verdict.is_true(call.budget())? == wanted).then_some(item))
    };
    call.make_list(call.items()?.each().filter_map(|item| item.and_then(keep).transpose()))
}

fn chain<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let all = || [&call.input].into_iter().chain(call.rest());
    if call.input.is_object() && all().all(|value| value.is_object() || value.is_null()) {
        let objects = all().map(|object| object.fields(call.on)).collect::<Outcome<Vec<_>>>()?;
        return Value::object(objects.into_iter().flatten(), call.budget());
    }
    let lists = all().map(|list| list.items(call.on)).collect::<Outcome<Vec<_>>>()?;
    call.make_list(lists.into_iter().flat_map(|items| items.each()))
}

fn zip<'a>(call: &Call<'a>) -> Outcome<Value<'a>> {
    let lists = [&call.input].into_iter().chain(call.rest()).map(|list| list.items(call.on));
    let lists = lists.collect::<Outcome<Vec<_>>>()?;
    let length = lists.iter().map(|items| items.len()).min().unwrap_or(0);
    call.make_list((0..length).map(|position| call.make_list(lists.iter().map(|items| items.get(position)))))
}

fn positive(call: &Call, parameter: &str) -> Outcome<usize> {
    let count = call.count_argument(parameter)?.filter(|count| *count > 0);
    count.ok_or_else(|| Stop::because(format!("{parameter} must be 1 or more")))
}

/// Cuts the input into lists of these sizes, and fills each up to `full` if that is asked for.
fn in_parts<'a>(call: &Call<'a>, sizes: impl Iterator<Item = usize>, full: usize) -> Outcome<Value<'a>> {
    let mut items = call.items()?.each();
    call.make_list(sizes.map(|size| {
        let filling = call.argument("fill_with").into_iter().cycle().take(full - size).cloned().map(Ok);
        call.make_list(items.by_ref().take(size).chain(filling))
    }))
}
