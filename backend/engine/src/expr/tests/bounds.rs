//! No expression and no body gets past the budget.

use super::*;

fn numbers(count: usize) -> String {
    format!("[{}]", (0..count).map(|number| number.to_string()).collect::<Vec<_>>().join(","))
}

#[test]
fn long_lists_give_the_right_value() {
    let body = format!(r#"{{"ids":{}}}"#, numbers(100_001));
    assert_eq!(
        value("[100000 in body.ids, body.ids[:3], body.ids | length]", body).unwrap(),
        "[true,[0,1,2],100001]"
    );
}

#[test]
fn a_loop_pays_once_for_what_it_reads_again_and_again() {
    let keys: Vec<_> = (0..21_000).map(|key| format!(r#""k{key}":1"#)).collect();
    let body = format!(r#"{{"items":{},"meta":{{{}}}}}"#, numbers(10_000), keys.join(","));
    let text = "{% for i in body.items %}{% if body.meta and body.meta.k7 %}{% endif %}{% endfor %}1";
    assert_eq!(render(text, body).as_deref(), Ok("1"));
}

#[test]
fn large_values_are_compared_within_the_budget() {
    let objects = |space: &str| format!("[{}{{}}]", format!(r#"{{"a":{space}1}},"#).repeat(20_000));
    assert_eq!(matches("body.a == body.b", format!(r#"{{"a":{0},"b":{0}}}"#, objects(""))), Ok(true));
    assert_eq!(
        matches("body.a == body.b", format!(r#"{{"a":{},"b":{}}}"#, objects(""), objects(" "))),
        Ok(true)
    );
    let latin_1 = [&br#"{"a":1,"b":""#[..], &vec![0xe9; 3 << 20], b"\"}"].concat();
    assert_eq!(matches("body.a == 1", &latin_1), Ok(true));
    assert!(matches("body.b == 1", &latin_1).unwrap_err().contains("one event may take"));
}

#[test]
fn runaway_templates_fail_with_the_cause() {
    let doubling = |step| {
        format!(
            "{{% set n = namespace(v='ab') %}}{{% for i in range(99) %}}{{% set n.v = {step} %}}{{% endfor %}}{{{{ n.v }}}}"
        )
    };
    for (text, cause) in [
        ("{% for a in body %}{% for b in body %}{% endfor %}{% endfor %}1".to_owned(), "more time"),
        ("[{% for a in range(99) %}{{ body }},{% endfor %}0]".to_owned(), "256 KiB"),
        (doubling("n.v ~ n.v"), "8 MiB"),
        (doubling("[n.v]"), "nest"),
        (doubling("[n, n]"), "nest"),
        (doubling("n.v | tojson"), "one event may take"),
        (doubling("(n.v | float(99)) ** 99"), "out of range"),
        ("{{ range(10 ** 15) }}".to_owned(), "one event may take"),
        ("{{ '%999999999d' | format(body[0]) }}".to_owned(), "one event may take"),
        ("{{ [1] | batch(10 ** 9, 0) }}".to_owned(), "one event may take"),
        ("{{ body | string | replace('', body | string) }}".to_owned(), "one event may take"),
        ("{{ body | string | regex_replace('.*x|.', 'y') }}".to_owned(), "more time"),
        ("{{ 'a' * body[9] }}".to_owned(), "no number"),
    ] {
        let failure = render(&text, numbers(5000)).unwrap_err();
        assert!(failure.contains(cause), "{text}: {failure}");
    }
}

#[test]
fn a_runaway_leaves_enough_for_the_expressions_after_it() {
    let (subject, runaway) = (event(numbers(5000)), filter("range(10 ** 9) | length").unwrap());
    for _ in 0..5 {
        assert!(runaway.matches(&subject).is_err());
        assert_eq!(subject.budget().bytes_held(), 0);
    }
    assert_eq!(filter("body[7] == 7").unwrap().matches(&subject), Ok(true));
}

#[test]
fn nothing_overflows_a_small_stack() {
    let work = || {
        let deep = |space| format!("{}{space}{}", "[".repeat(50_000), "]".repeat(50_000));
        let body = format!(r#"{{"a":{},"b":{}}}"#, deep(""), deep(" "));
        assert!(matches("body.a == body.b", &body).unwrap_err().contains("nest"));
        assert_eq!(value("body.a", &body).unwrap().len(), 100_000);

        let repeated = |part: &str, times: usize, end: &str| part.repeat(times) + end;
        for (part, end) in [
            ("(", "1"),
            ("[", "1"),
            ("not ", "1"),
            ("-", "1"),
            ("1+", "1"),
            ("1 if 1 else ", "1"),
            ("1 if 1 ", ""),
        ] {
            assert!(filter(&repeated(part, 16_000 / part.len(), end)).is_err(), "{part}");
        }
        for part in [".a", "|e", "[0]", " is odd", "()", " if 1"] {
            for times in [100, 1200, 2400] {
                assert!(filter(&format!("body{}", part.repeat(times))).is_err(), "{part}");
            }
        }
        for part in ["{%if 1%}", "{%set a%}", "{%filter e%}", "{%elif 1%}"] {
            assert!(template(&format!("{{%if 1%}}{}", part.repeat(1300))).is_err(), "{part}");
        }
        assert_eq!(matches(&repeated("body.a == 1 or ", 800, "true"), "{}"), Ok(true));
        assert_eq!(matches(&(repeated("(", 32, "body") + &")".repeat(32) + &"|e".repeat(60)), "1"), Ok(true));
        assert_eq!(
            render(&format!("{{%if 0%}}{}{{%else%}}1{{%endif%}}", "{%elif 0%}".repeat(200)), "").as_deref(),
            Ok("1")
        );
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(work).unwrap().join().unwrap();
}
