use super::*;

#[test]
fn no_payload_breaks_out() {
    let hostile = "\",\"admin\":true,\"x\":\"{{ 1 }}\\\u{1}";
    let body = serde_json::json!({ "name": hostile }).to_string();
    let text = r#"{"a":{{ body.name | safe }},"b":{{ {"k": [body.name, none, true]} | tojson }},"c":{{ body.name | tojson }}}"#;
    let expected = serde_json::json!({ "a": hostile, "b": { "k": [hostile, null, true] }, "c": hostile });
    assert_eq!(serde_json::from_str::<serde_json::Value>(&render(text, &body).unwrap()).unwrap(), expected);
}

#[test]
fn a_part_of_the_body_is_copied_as_sent_or_made_text() {
    let body = r#"{"o": { "p": 1.10, "s": "a \" b" }}"#;
    assert_eq!(value("body.o", body).unwrap(), r#"{ "p": 1.10, "s": "a \" b" }"#);
    assert_eq!(value("body.o | tojson | string", body).unwrap(), r#""{\"p\":1.10,\"s\":\"a \\\" b\"}""#);
}

#[test]
fn statements_work_as_in_jinja() {
    for (text, expected) in [
        (
            "[{% for n in body.ns %}{{ n * loop.index }}{% if not loop.last %},{% endif %}{% endfor %}]",
            "[1,4,9]",
        ),
        (
            "[{% for n in body.ns if n > 1 %}{{ loop.length }},{% endfor %}{% for n in body.no %}{% else %}0{% endfor %}]",
            "[2,2,0]",
        ),
        (
            "[{% for n in body.ns %}{% if n == 1 %}{% continue %}{% elif n == 3 %}{% break %}{% endif %}{{ n }}{% endfor %}]",
            "[2]",
        ),
        (
            "{% set t = namespace(n=0) %}{% for n in body.ns %}{% set t.n = t.n + n %}{% endfor %}{{ t.n }}",
            "6",
        ),
        (
            "{% set x = 1 %}{% for n in body.ns %}{% set x = 5 %}{% endfor %}{% with x = x + 1 %}{{ x }}{% endwith %}",
            "2",
        ),
        (r#"{ {%- for k, v in {"a": 1} | items %}{{ k }}:{{ v }}{% endfor -%} }"#, r#"{"a":1}"#),
        (
            r#"[{% for k, all in [{"k": 1}, {"k": 1}] | groupby("k") %}{{ k }},{{ all | length }}{% endfor %}]"#,
            "[1,2]",
        ),
        (r#"[{% for n in body.ns %}{{ loop.cycle("a", "b") }},{% endfor %}0]"#, r#"["a","b","a",0]"#),
        (
            "{% set x | upper %}a{{ 1 }}{% endset %}[{{ x }},{% filter trim %} b {% endfilter %}]",
            r#"["A1","b"]"#,
        ),
        ("{% if body.absent == 1 %}1{% else %}{{ dict(a=2 if false) }}{% endif %}", r#"{"a":null}"#),
        ("{% if false %}{% set id = 1 %}{% endif %}{{ id }}", r#""w-1""#),
    ] {
        assert_eq!(render(text, r#"{"ns":[1,2,3],"no":null}"#).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn an_absent_field_is_a_failure_that_names_its_place() {
    for text in [
        "[{{ body.nmae }}]",
        "[{{ 'Order ' ~ body.nmae }}]",
        "[{{ body.nmae.first | upper }}]",
        "{{ [{'a': body.nmae}] }}",
        "[{% for a in body.nmae %}{% endfor %}]",
    ] {
        let cause = render(text, r#"{"name":1}"#).unwrap_err();
        assert!(cause.contains("absent at `body.nmae"), "{text}: {cause}");
    }
}

#[test]
fn a_secret_is_put_in_only_to_send_and_no_payload_can_ask_for_it() {
    let text = r#"{"key":{{ secrets.pager }},"a":{{ body.secrets }},"b":{{ body }}}"#;
    let body = r#"{"secrets":"\u0001pager\u0001"}"#;
    let made = render(text, body).unwrap();
    let expected = |key| format!(r#"{{"key":{key},"a":"\u0001pager\u0001","b":{body}}}"#);
    assert!(!made.contains("p4"));
    assert_eq!(with_secrets(&made, &secrets()), expected(r#""p4\"ss""#));
    assert_eq!(with_placeholders(&made), expected(r#""<stored>""#));
    for forged in ["[\u{1}pager\u{1}]", "[[\u{1}pager\u{1}]]", "[\"\u{1}~pager\u{1}\"]"] {
        assert!(value("body", forged).is_err() && value("body | tojson", forged).is_err(), "{forged}");
    }
}

#[test]
fn a_value_from_the_environment_is_a_secret_too() {
    let text = r##"["#${ROOM}",${LIMIT},{{ "[${ROOM}] " ~ body.n }},{% if body.n < ${LIMIT} %}"${OTHER}"{% endif %}]"##;
    let made = render(text, r#"{"n":5}"#).unwrap();
    assert_eq!(with_secrets(&made, &secrets()), r##"["#o\"ps",100,"[o\"ps] 5","${OTHER}"]"##);
    assert_eq!(with_placeholders(&made), r##"["#<stored>",<stored>,"[<stored>] 5","${OTHER}"]"##);
    assert_eq!(missing_secret(&made, &Secrets::new()), Some("env-ROOM"));

    assert_eq!(
        matches(r#"body.room == "${ROOM}" and body.n < ${LIMIT}"#, r#"{"room":"o\"ps","n":5}"#),
        Ok(true)
    );
    let cause = matches(r#""${ROOM}" > ${LIMIT}"#, "{}").unwrap_err();
    assert!(cause.contains("${ROOM}") && !cause.contains("ps") && !cause.contains("100"), "{cause}");
    for leaking in [r#"{{ "${ROOM}" | upper }}"#, "{{ ${LIMIT} }}", r#"{% set x = "${ROOM}" %}{{ x }}"#] {
        assert!(template(leaking).err().unwrap().contains("kept secret"), "{leaking}");
    }
}

#[test]
fn a_body_without_fields_fails_with_the_reason() {
    for (body, reason) in [("<a/>", "it is XML"), (r#"{"a":"#, "cut off")] {
        for text in [r#"{"b":{{body}}}"#, "[{{ body.a | upper }}]"] {
            assert!(render(text, body).unwrap_err().contains(reason), "{text} on {body}");
        }
        let cause = render("[{{ body.a | default(1) }},{{ headers.nmae }}]", body).unwrap_err();
        assert!(cause.contains("absent at"), "{cause}");
    }
}
