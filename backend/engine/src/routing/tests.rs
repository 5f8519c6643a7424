use bytes::Bytes;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use switchboard_shared::Headers;

use super::*;

fn with_event<T>(body: &str, look: impl FnOnce(&Subject) -> T) -> T {
    let headers = Headers::from_iter([("X-Shop", "north")]);
    let body = Bytes::copy_from_slice(body.as_bytes());
    look(&Subject::new(&"shop".parse().unwrap(), "orders/paid", "w-1", &headers, &body))
}

fn matches(filter: &str, body: &str) -> Result<bool, String> {
    with_event(body, |event| Filter::compile(filter).unwrap().matches(event))
}

fn secrets() -> Secrets {
    [("pager".parse().unwrap(), r#"p4"ss"#.into())].into()
}

fn compile(template: &str) -> Result<Template, String> {
    Template::compile(template, &secrets())
}

fn render(template: &str, body: &str) -> Result<String, String> {
    with_event(body, |event| compile(template).unwrap().render(event))
}

#[test]
fn filters_see_the_whole_event() {
    let filter = r#"source == "shop" and type is startingwith("orders/") and id == "w-1"
        and headers["X-Shop"] == "north" and body.lines[1].price | float > 100 and "a" in body.tags"#;
    assert_eq!(matches(filter, r#"{"lines":[{},{"price":"100.01"}],"tags":["a"]}"#), Ok(true));
    assert_eq!(matches(filter, r#"{"lines":[{},{"price":"100.00"}],"tags":["a"]}"#), Ok(false));
}

#[test]
fn an_absent_field_is_no_match() {
    let filters = [
        "body.x | float < 100",
        "body.x | int == 0",
        "body.x < 100",
        "body.x != 1",
        "body.x.y.z == 1",
        "body.x + 1 > 0",
        "body.x | length == 0",
        "body.x | lower != 'a'",
        "'a' in body.x",
        "body.x not in [1]",
        "body.x is startingwith('a')",
        "body.x",
    ];
    for filter in filters {
        for body in ["{}", "<xml/>", ""] {
            assert_eq!(matches(filter, body), Ok(false), "{filter} on {body}");
        }
    }
}

#[test]
fn an_absent_field_spoils_only_its_own_comparison() {
    for filter in [
        "body.x > 1 or body.b > 1",
        "(body.x.y > 1 or body.b > 1) and (body.b < 5)",
        "body.or == 3 or body.b == 2",
        "(body.b) + (body.b) == 4",
        "not body.x",
        "body.x is undefined",
        "body.x | default(7) == 7",
        "body.x or true if body.b else false",
    ] {
        assert_eq!(matches(filter, r#"{"b":2}"#), Ok(true), "{filter}");
    }
}

#[test]
fn a_value_of_the_wrong_kind_is_an_error() {
    for price in ["free", "undefined"] {
        assert!(matches("body.price | float > 1", &format!(r#"{{"price":"{price}"}}"#)).is_err(), "{price}");
    }
}

#[test]
fn big_numbers_keep_every_digit() {
    let body =
        r#"{"id":820982911946154508,"huge":1234567890123456789012345678901234567890123,"o":{"p":1.10}}"#;
    assert_eq!(matches("body.id == 820982911946154508 and body.id != 820982911946154500", body), Ok(true));
    assert_eq!(
        render(r##"[{{ body.id }},{{ "#" ~ body.id }},{{ body.huge }},{{ body.o }}]"##, body).unwrap(),
        r##"[820982911946154508,"#820982911946154508",1234567890123456789012345678901234567890123,{"p":1.10}]"##
    );
}

#[test]
fn no_payload_breaks_out_of_a_template() {
    let hostile = r#"","admin":true,"x":"{{ 1 }}\"#;
    let body = serde_json::json!({ "name": hostile }).to_string();
    let made =
        render(r#"{"a":{{ body.name | safe }},"b":{{ {"k": [body.name, none, true]} | tojson }}}"#, &body)
            .unwrap();
    let expected = serde_json::json!({ "a": hostile, "b": { "k": [hostile, null, true] } });
    assert_eq!(serde_json::from_str::<serde_json::Value>(&made).unwrap(), expected);
}

#[test]
fn mistakes_are_found_before_any_event_comes() {
    for (filter, hint) in [
        ("bdy.x", "did you mean body"),
        ("body.x | flaot", "flaot"),
        ("body.x is od", "od"),
        ("1 +", "unexpected"),
        ("{{ body.x }}", "without"),
        ("body.a && body.b", "write and"),
        ("type = 'x'", "write =="),
        ("type\u{a0}== 'x'", "non-breaking"),
        ("type == “x”", "curly"),
        ("body.größe > 1", "in quotes"),
        ("body.a == null", "write none"),
        ("float(body.a) > 1", "| float"),
        ("headers.X-Shop == 'a'", r#"headers["x-name"]"#),
        ("type.startswith('a')", "is startingwith"),
        ("secrets.pager == 'a'", "no variable secrets"),
    ] {
        assert!(Filter::compile(filter).err().unwrap().contains(hint), "{filter}");
    }
    for (template, hint) in [
        (r#"{"a":"x {{ body.x }}"}"#, "inside quotes"),
        ("{a: {{ body.x }} }", "valid JSON"),
        ("{{ evnt }}", "evnt"),
        ("{% set x %}{{ secrets.pager }}{% endset %}{{ x }}", "after every set"),
        ("{{ secrets.pagr }}", "did you mean pager"),
        ("{{ 'Bearer ' ~ secrets.pager }}", "stand alone"),
        (r#""Bearer {{ secrets.pager }}""#, "inside quotes"),
    ] {
        assert!(compile(template).err().unwrap().contains(hint), "{template}");
    }
}

#[test]
fn work_and_output_are_bounded() {
    let loops = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}1";
    assert!(render(loops, "{}").unwrap_err().contains("steps"));
    assert!(render("{{ body }}", &format!("[{}0]", "0,".repeat(200_000))).unwrap_err().contains("KiB"));
    assert!(
        matches("body[0] == 0", &format!("[{}0]", "0,".repeat(200_000))).unwrap_err().contains("members")
    );
    let doubling =
        "{% set n = namespace(s='ab') %}{% for i in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}1";
    assert!(compile(doubling).and_then(|template| with_event("{}", |event| template.render(event))).is_err());
    let repeated = Filter::compile("('a' * body.n) | length > 1");
    assert!(
        repeated.and_then(|filter| with_event(r#"{"n":99000000}"#, |event| filter.matches(event))).is_err()
    );
}

#[test]
fn deep_json_does_not_overflow_the_stack() {
    let deep = format!(r#"{{"a":{0}{1},"b":{0}{1}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    assert!(matches("body.a == body.b", &deep).is_ok());
    assert_eq!(render("{{ body.a }}", &deep).unwrap().len(), 100_000);
}

#[test]
fn a_price_in_text_is_compared_as_a_number() {
    let filters = [
        "body.p > 100",
        "100<body.p",
        "body.p >= (body.limit) and true",
        "body.p > '100.00'",
        "body.p > body.q * 50 > -1",
        "body.p is not none and body.q * body.p > 200",
        "body.p is gt(100)",
        "[body] | selectattr('p', '>', 100) | list",
        "true if body['p']>-1+101 else false",
    ];
    for filter in filters {
        for (price, is_more) in [(r#""5.00""#, false), (r#""199.00""#, true), ("199", true), ("null", false)]
        {
            let body = format!(r#"{{"p":{price},"limit":100,"q":2}}"#);
            assert_eq!(matches(filter, &body), Ok(is_more), "{filter} on {price}");
        }
    }
    let cause = matches("body.p > 100", r#"{"p":"1,200.00"}"#).unwrap_err();
    assert!(cause.contains("no number") && cause.contains("`body.p > 100`"), "{cause}");
    let template = "{% set top = 100 %}{% if body.p > top %}1{% elif body.n < top %}2{% else %}{{ body.p * 2 }}{% endif %}";
    assert_eq!(render(template, r#"{"p":"5.25","n":null}"#).unwrap(), "10.5");
}

#[test]
fn rewriting_keeps_the_meaning_of_what_has_no_such_values() {
    let expressions = [
        "1 + 2 * 3 ** 2 - -4 * -(1 + 1)",
        "12 // 5 * 2 % 3 * 2 / 4",
        "'a' ~ 2 * 3 ~ 'é' | upper ~ [1, 2][1:][0]",
        "not 1 < 2 or 3 >= 3 > 2 and 'b' <= 'a'",
        "1 < 2 is not odd",
        "'x' ~ 1 if 2 > 1 else 'y' ~ 2",
        "{'k' ~ 1: 2 < 3, 'in': [1 > 2, (1 < 2)]}",
        "range(2 * 2) | map('string') | join('<' ~ '>') ~ dict(a=1 < 2) | length",
        "'a' ~ 'b' in ['ab'] and 'c' not in 'a' ~ 'b'",
        "'-' * 3 ~ ([0] * 2) | length",
        "[1, 2, 3][0 * 1:1 * 2]",
    ];
    let (language, mut random) = (minijinja::Environment::new(), StdRng::seed_from_u64(1));
    let made_up = (0..500).map(|_| arithmetic(&mut random, 3));
    let mut compared = 0;
    for expression in expressions.map(str::to_owned).into_iter().chain(made_up) {
        let Ok(plain) = language.compile_expression(&expression).and_then(|it| it.eval(())) else { continue };
        let mut expected = String::new();
        template::write_json(&mut expected, &plain).unwrap();
        assert_eq!(render(&format!("{{{{- {expression} -}}}}"), "{}"), Ok(expected), "{expression}");
        compared += 1;
    }
    assert!(compared > 300, "{compared}");
}

fn arithmetic(random: &mut StdRng, depth: u32) -> String {
    if depth == 0 {
        return random.random_range(1..5).to_string();
    }
    let (a, b) = (arithmetic(random, depth - 1), arithmetic(random, depth - 1));
    let signs = ["+", " - ", "*", "*", "<", ">=", " == ", " and ", " or ", " if 1 else "];
    match random.random_range(0..16) {
        0 => format!("-(({a}) | int)"),
        1 => format!("({a})"),
        2 => format!("(not {a})"),
        3 => format!("[{a},{b}][1] | int"),
        4 => format!("(({a}) is odd)"),
        _ => format!("{a}{}{b}", signs[random.random_range(0..signs.len())]),
    }
}

#[test]
fn null_joins_as_nothing() {
    let template = r#"[{{ body.a ~ "/" ~ body.a ~ body.b }},{{ ["x" ~ (body.a), body.a] }},{{ 1 ~ body.c[0] | upper }}]"#;
    assert_eq!(render(template, r#"{"a":null,"b":true,"c":["d"]}"#).unwrap(), r#"["/true",["x",null],"1D"]"#);
}

#[test]
fn a_failure_names_its_place() {
    for template in ["[{{ body.nmae }}]", "[{{ 'Order ' ~ body.nmae }}]", "[{{ body.nmae.first }}]"] {
        let cause = render(template, r#"{"name":1}"#).unwrap_err();
        assert!(cause.contains("nmae") && !cause.contains("_text"), "{cause}");
    }
}

#[test]
fn a_stray_byte_or_half_a_letter_spoils_only_its_own_field() {
    let (source, headers) = ("shop".parse().unwrap(), Headers::default());
    for body in [&b"{\"name\":\"Ren\xe9\",\"total\":500}"[..], br#"{"\ud83d":1,"total":500}"#] {
        let body = Bytes::from_static(body);
        let event = Subject::new(&source, "paid", "1", &headers, &body);
        assert_eq!(Filter::compile("body.total > 100").unwrap().matches(&event), Ok(true));
    }
}

#[test]
fn a_secret_is_put_in_only_to_send_and_no_payload_can_ask_for_it() {
    let template = r#"{"key":{{ secrets.pager }},"a":{{ body.secrets }},"b":{{ body }}}"#;
    let body = r#"{"secrets":"\u0001pager\u0001"}"#;
    let made = render(template, body).unwrap();
    let expected = |key| format!(r#"{{"key":{key},"a":"\u0001pager\u0001","b":{body}}}"#);
    assert!(!made.contains("p4"));
    assert_eq!(with_secrets(&made, &secrets()), expected(r#""p4\"ss""#));
    assert_eq!(with_placeholders(&made), expected(r#""<stored>""#));
    assert!(render(template, "{\"secrets\":\"\u{1}pager\u{1}\"}").is_err());
}
