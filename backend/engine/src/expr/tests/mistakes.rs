//! What is refused before any event comes.

use super::*;

#[test]
fn a_filter_that_cannot_work_is_refused_with_the_fix() {
    for (text, hint) in [
        ("bdy.x", "did you mean body"),
        ("body.x | flaot", "did you mean float"),
        ("body.x is od", "did you mean odd"),
        ("1 +", "unexpected"),
        ("{{ body.x }}", "without"),
        ("body.a && body.b", "write and"),
        ("type = 'x'", "write =="),
        ("type\u{a0}== 'x'", "non-breaking"),
        ("type == 'x\u{200b}'", "invisible"),
        ("type == “x”", "curly"),
        ("body.größe > 1", "in quotes"),
        ("body.a == null", "write none"),
        ("float(body.a) > 1", "| float"),
        ("headers.X-Shop == 'a'", r#"write headers["X-Shop"]"#),
        ("headers.x-256 == 'a'", r#"write headers["x-256"]"#),
        ("body.order-id == '7'", r#"write body["order-id"]"#),
        ("1 < body.data.event-type-id", r#"write body.data["event-type-id"]"#),
        ("headers['Cookie'] == 'a'", "withheld"),
        ("'cookie' in headers", "withheld"),
        ("'cookie' not in headers", "withheld"),
        ("headers | attr('cookie')", "withheld"),
        ("body.line-1-text == 'a'", r#"write body["line-1-text"]"#),
        (r"body.a is matching('(a)\1')", "pattern cannot be used"),
        ("type.startswith('a')", "is startingwith"),
        ("secrets.pager == 'a'", "no variable secrets"),
        ("body.a | replace('x')", "lacks its argument new"),
        ("body.a | upper(1)", "too many"),
        ("body.a | truncate(lenght=1)", "no argument lenght"),
        ("body.a is matching('(')", "pattern cannot be used"),
        ("body.a | time('Berlin')", "no such time zone"),
        ("body.a | format_time('YYYY-MM-DD')", "%Y-%m-%d"),
        ("body.a | format_time('%Q')", "unknown specifier"),
        ("body.a | hash('crc')", "sha256"),
        ("body.a | map('uper')", "did you mean upper"),
        ("body.a | selectattr('b', 'equals', 1)", "no test named equals"),
    ] {
        let cause = filter(text).err().unwrap_or_default();
        assert!(cause.contains(hint), "{text}: {cause}");
    }
}

#[test]
fn a_template_that_cannot_work_is_refused_with_the_fix() {
    for (text, hint) in [
        (r#"{"a":"x {{ body.x }}"}"#, "inside quotes"),
        ("{a: {{ body.x }} }", "valid JSON"),
        ("{{ evnt }}", "evnt"),
        ("{% for a in body %}{% endfor %}{{ a }}", "no variable a"),
        ("{% set x %}{{ secrets.pager }}{% endset %}{{ x }}", "set or filter block"),
        ("{{ secrets.pagr }}", "did you mean pager"),
        ("{{ 'Bearer ' ~ secrets.pager }}", "stand alone"),
        (r#""Bearer {{ secrets.pager }}""#, "inside quotes"),
        (r#"{% set n = namespace() %}{% set n.n = n %}{"a": {{ n }}}"#, "cannot hold a namespace"),
    ] {
        let cause = template(text).err().unwrap_or_default();
        assert!(cause.contains(hint), "{text}: {cause}");
    }
}

#[test]
fn a_minus_between_two_values_needs_no_spaces() {
    let text = "{% set b = 1 %}[{{ body.a-body.a }},{{ body.a-1 }},{{ body.a-b }}]";
    assert_eq!(render(text, r#"{"a":5}"#).as_deref(), Ok("[0,4,4]"));
}

#[test]
fn an_expression_in_quotes_still_compiles_but_is_found() {
    let check = |purpose, text| {
        in_route(|context| Expression::compile(text, Context { purpose, ..context }))
            .unwrap()
            .check_constants()
    };
    for (purpose, text, fix) in [
        (Purpose::Route, r#""body.a == 2""#, "remove the quotes around body.a == 2"),
        (Purpose::Route, "body.c == 'DE' or 'AT'", "compare it"),
        (Purpose::Route, "'body.${ROOM}'", "without quotes"),
        (Purpose::Id, "'all'", "without quotes"),
        (Purpose::Key, "'body.id'", "remove the quotes around body.id"),
        (Purpose::Type, r#"'headers["x-type"]'"#, "remove the quotes"),
    ] {
        assert!(check(purpose, text).unwrap_err().contains(fix), "{text}");
    }
    for (purpose, text) in [
        (Purpose::Type, "'signup'"),
        (Purpose::Type, "'source.created'"),
        (Purpose::Key, "'all'"),
        (Purpose::Key, "body.id or 'all'"),
        (Purpose::Route, "(body.c or 'DE') == 'DE'"),
    ] {
        assert_eq!(check(purpose, text), Ok(()), "{text}");
    }
    let compares = filter("type == 'a' and not ('b' != type or type in ['c', '${ROOM}'])").unwrap();
    assert_eq!(compares.compared_types(), ["a", "b", "c"]);
}
