//! Holds every operator, filter and test to the table of rules in docs/config.md, on seeded random values.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use super::{
    library::{Role, TABLES},
    *,
};

const ARITHMETIC: [&str; 7] = ["+", "-", "*", "/", "//", "%", "**"];
const ORDER: [&str; 4] = ["<", "<=", ">", ">="];
const OTHERS: [&str; 5] = ["==", "!=", "in", "not in", "~"];
const SAMPLES: [&str; 19] = [
    "null",
    "true",
    "false",
    "0",
    "-3",
    "2.50",
    "820982911946154508",
    "1e400",
    r#""""#,
    r#""7""#,
    r#""None""#,
    r#"" Öl z ""#,
    r#""2027-01-02T10:00:00+01:00""#,
    "[]",
    r#"[2,"10",null]"#,
    r#"[{"a":"x"},{"a":1},{}]"#,
    "{}",
    r#"{"a":[1],"b":null}"#,
    r#""%s""#,
];

/// Each filter and test applied to `body.x`, with arguments that it accepts.
fn library_calls() -> Vec<(&'static str, String)> {
    let argument = |function: &str, parameter| match (function, parameter) {
        (_, "attribute" | "pattern" | "name" | "text" | "old" | "new" | "replacement") => "'a'",
        ("in", _) => "[2]",
        _ => "2",
    };
    let tables = TABLES.iter().filter(|(role, ..)| *role != Role::Function);
    let calls = tables.flat_map(|(role, _, functions)| {
        functions.iter().map(move |function| {
            let required = function.parameters.split(' ').filter(|name| name.ends_with(char::is_alphabetic));
            let arguments: Vec<_> = required.map(|parameter| argument(function.name(), parameter)).collect();
            let sign = if *role == Role::Test { "is" } else { "|" };
            (function.name(), format!("body.x {sign} {}({})", function.name(), arguments.join(", ")))
        })
    });
    calls.collect()
}

fn operators() -> impl Iterator<Item = &'static str> {
    ARITHMETIC.into_iter().chain(ORDER).chain(OTHERS)
}

fn pair(x: &str, y: &str) -> String {
    format!(r#"{{"x":{x},"y":{y}}}"#)
}

#[test]
fn what_is_computed_from_an_absent_field_is_unknown() {
    let calls =
        library_calls().into_iter().filter(|(name, _)| !["default", "defined", "undefined"].contains(name));
    let operations =
        operators().flat_map(|sign| [format!("body.x {sign} body.y"), format!("body.y {sign} body.x")]);
    for expression in calls.map(|(_, call)| call).chain(operations) {
        for (path, sample) in ["body.x", "body.x.a[0]", "body.o.a"].into_iter().cycle().zip(SAMPLES) {
            let (expression, body) =
                (expression.replace("body.x", path), format!(r#"{{"o":{{}},"y":{sample}}}"#));
            assert_eq!(matches(&expression, &body), Ok(false), "{expression} on {body}");
            assert_eq!(matches(&format!("not ({expression})"), &body), Ok(false), "{expression} on {body}");
            assert_eq!(
                value(&format!("({expression}) | default(7)"), &body).as_deref(),
                Ok("7"),
                "{expression}"
            );
            assert!(
                value(&expression, &body).unwrap_err().contains(&format!("absent at `{path}`")),
                "{expression}"
            );
        }
    }
}

#[test]
fn null_fails_nothing_and_is_never_a_word() {
    for (name, call) in library_calls() {
        let made = value(&format!("[({call}) | default(none)]"), pair("null", "0")).unwrap();
        let allowed = ["[null]", r#"[""]"#, "[[]]", "[0]", "[false]"].contains(&&*made);
        assert!(allowed || ["none", "defined", "ne", "tojson"].contains(&name), "{call} gives {made}");
    }
    for sample in SAMPLES {
        let body = pair("null", sample);
        let both_ways =
            |sign| value(&format!("[body.x {sign} body.y, body.y {sign} body.x]"), &body).unwrap();
        ARITHMETIC.into_iter().for_each(|sign| assert_eq!(both_ways(sign), "[null,null]", "{sign} {sample}"));
        ORDER.into_iter().for_each(|sign| assert_eq!(both_ways(sign), "[false,false]", "{sign} {sample}"));
        assert_eq!(matches("body.x == body.y", &body), Ok(sample == "null"));
        assert_eq!(matches("body.y in body.x", &body), Ok(false));
        assert_eq!(matches("body.x ~ body.y == body.y | string", &body), Ok(true), "{sample}");
    }
}

#[test]
fn a_path_below_a_null_gives_what_null_gives() {
    let calls = library_calls().into_iter().filter(|(name, _)| !["defined", "undefined"].contains(name));
    let operations =
        operators().flat_map(|sign| [format!("body.x {sign} body.y"), format!("body.y {sign} body.x")]);
    for expression in calls.map(|(_, call)| call).chain(operations) {
        for body in SAMPLES.map(|sample| pair("null", sample)) {
            let below = expression.replace("body.x", "body.x.a[0]");
            assert_eq!(value(&below, &body).ok(), value(&expression, &body).ok(), "{below} on {body}");
        }
    }
}

/// Hundredths, as a sender might write them.
fn price(hundredths: i128) -> String {
    let (sign, size) = (if hundredths < 0 { "-" } else { "" }, hundredths.abs());
    format!("{sign}{}.{:02}", size / 100, size % 100)
}

#[test]
fn numbers_are_exact_whether_they_come_as_text_or_not() {
    let mut random = StdRng::seed_from_u64(1);
    for round in 0..300 {
        let mut any = || {
            random.random_range(-1000..1000_i128) * 10_i128.pow(random.random_range(0..16))
                + random.random_range(0..3)
        };
        let (a, b) = (any(), any());
        let b = if round % 10 == 0 { a } else { b };
        let (x, y) = (price(a), price(b));
        let floor = |a: i128, b: i128| if b < 0 { (-a).div_euclid(-b) } else { a.div_euclid(b) };
        let mut facts = vec![
            format!("body.x + body.y == {}", price(a + b)),
            format!("body.x - body.y == {}", price(a - b)),
            format!("body.x * body.y * 100 == {}", price(a * b)),
            format!("[body.x, body.y] | sum == {}", price(a + b)),
            format!("[body.x, body.y] | max == {}", price(a.max(b))),
            format!("[body.x, body.y] | sort | first == {}", price(a.min(b))),
            format!("body.x | abs == {} and body.x | int == {}", price(a.abs()), a / 100),
            format!("body.x | round == {}", (a + 50 * a.signum()) / 100),
            format!("'%.2f' | format(body.x) == '{x}'"),
            format!("(body.x == {y}) == {0} and (body.x in [{y}]) == {0}", a == b),
            format!("(body.x < body.y) == {} and (body.x is ge(body.y)) == {}", a < b, a >= b),
        ];
        if b != 0 {
            facts.push(format!("body.x // body.y == {} and body.x * body.y / body.y == {x}", floor(a, b)));
            facts.push(format!("body.x % body.y == {}", price(a - b * floor(a, b))));
        }
        let (quoted_x, quoted_y) = (json!(x).to_string(), json!(y).to_string());
        for body in [pair(&x, &y), pair(&quoted_x, &y), pair(&x, &quoted_y), pair(&quoted_x, &quoted_y)] {
            facts.iter().for_each(|fact| assert_eq!(matches(fact, &body), Ok(true), "{fact} on {body}"));
        }
        assert_eq!(matches("body.x == body.y", pair(&quoted_x, &json!(x + "0").to_string())), Ok(false));
    }
}

#[test]
fn times_are_ordered_as_instants_in_every_form() {
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..300 {
        let mut any = || {
            let seconds = 1_798_761_600 + random.random_range(-30..30) * 3600;
            let offset = chrono::FixedOffset::east_opt(random.random_range(-12..13) * 3600).unwrap();
            let time = chrono::DateTime::from_timestamp(seconds, 0).unwrap().with_timezone(&offset);
            let forms = [time.to_rfc3339(), time.to_rfc2822(), time.format("%F %T %z").to_string()];
            (seconds, json!(forms.choose(&mut random)).to_string())
        };
        let ((a, x), (b, y)) = (any(), any());
        let fact = format!(
            "(body.x < body.y) == {} and (body.x | time == body.y) == {} and body.x - body.y == {}",
            a < b,
            a == b,
            a - b
        );
        assert_eq!(matches(&fact, pair(&x, &y)), Ok(true), "{fact} on {x}, {y}");
        assert_eq!(matches(&format!("(body.x >= body.y) == {}", a >= b), pair(&x, &b.to_string())), Ok(true));
    }
}

/// Also shows that no pair of kinds panics, or holds on to memory.
#[test]
fn a_senders_value_means_what_the_same_constant_means() {
    let mut random = StdRng::seed_from_u64(3);
    let calls = library_calls().into_iter().map(|(_, call)| call);
    for expression in calls.chain(operators().map(|sign| format!("body.x {sign} body.y"))) {
        for x in SAMPLES {
            let y = SAMPLES.choose(&mut random).unwrap();
            let constant = |json: &str| format!("({})", json.replace("null", "none"));
            let written = expression.replace("body.x", &constant(x)).replace("body.y", &constant(y));
            let of_sent = value(&expression, pair(x, y)).ok();
            // Beside words that the author wrote, + joins.
            if !expression.contains('+') && !written.contains("1e400") {
                assert_eq!(of_sent, value(&written, "{}").ok(), "{written}");
            }
        }
    }
}
