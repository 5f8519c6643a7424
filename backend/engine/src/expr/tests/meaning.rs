//! The rules of docs/config.md, by example.

use super::*;

#[track_caller]
fn assert_values(body: &str, cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        assert_eq!(value(expression, body).as_deref(), Ok(*expected), "{expression}");
    }
}

#[test]
fn filters_see_the_whole_event() {
    let text = r#"source == "shop" and type is startingwith("orders/") and id == "w-1"
        and headers["X-Shop"] == "north" and headers.x_shop and "X-SHOP" in headers and "cdn" not in headers
        and query.site == "a b" and 2 in query.tag and received_at == "2027-01-02T13:00:00+01:00"
        and body.lines[1].price | float > 100 and body.lines.1 == body.lines[-1] and "a" in body.tags"#;
    assert_eq!(matches(text, r#"{"lines":[{},{"price":"100.01"}],"tags":["a"]}"#), Ok(true));
    assert_eq!(matches(text, r#"{"lines":[{},{"price":"100.00"}],"tags":["a"]}"#), Ok(false));
}

#[test]
fn an_absent_field_is_no_match() {
    let filters = "body.x | float < 100; body.x | int == 0; body.x < 100; body.x != 1; body.x.y.z == 1
        ; body.x + 1 > 0; body.x | length == 0; body.x | lower != 'a'; 'a' in body.x; body.x not in [1]
        ; body.x is startingwith('a'); body.x is not startingwith('a'); body.x is not none; not (body.x == 1)
        ; not (body.x > 1 or false); body.x > 1 and 'a' > 1; body.x";
    for text in filters.split(';') {
        for body in ["{}", "<xml/>", "", "[]", r#"{"x":"#] {
            assert_eq!(matches(text, body), Ok(false), "{text} on {body}");
        }
    }
}

#[test]
fn an_absent_field_spoils_only_its_own_comparison() {
    let filters =
        "body.x > 1 or body.b > 1; (body.x.y > 1 or body.b > 1) and (body.b < 5); body.or == 3 or body.b == 2
        ; not body.x; not body.x.y; not (body.x or body.y); not (body.x > 1 and false); body.x is undefined
        ; body.x | default(7) == 7; body.x or true if body.b else false; 2 in [body.x, body.b]";
    for text in filters.split(';') {
        assert_eq!(matches(text, r#"{"b":2}"#), Ok(true), "{text}");
    }
}

#[test]
fn default_stands_in_at_any_depth() {
    for body in ["{}", r#"{"commit":null,"all":[]}"#, r#"{"commit":{"author":{"name":null}},"all":[null]}"#] {
        let cases = [
            r#"body.commit.author.name | default("-")"#,
            r#"body.all[0].message | default("-")"#,
            r#"(body.all | first).message | upper | default("-")"#,
            r#"body.commit.id | default(body.all[-1].id) | default("-")"#,
            r#"body.commit.id | lower or "-""#,
        ];
        assert_values(body, &cases.map(|expression| (expression, r#""-""#)));
    }
}

#[test]
fn null_is_no_text_and_no_items() {
    assert_values(
        r#"{"B":null,"title":"[x] Fix"}"#,
        &[
            (r#""[x]" in body.B or "[x]" in body.title"#, "true"),
            (r#"["[skip]" not in body.B, body.B | length > 10, body.B in "None"]"#, "[true,false,false]"),
            (
                r#"[body.B is startingwith("No"), body.B is endingwith("ne"), body.B == ""]"#,
                "[false,false,false]",
            ),
            (r#"[body.B | trim, body.B | lower, body.B | string, body.B ~ "/"]"#, r#"["","","","/"]"#),
            (r#"[body.title, body.B] | join(" ")"#, r#""[x] Fix ""#),
            (
                "[body.B > 0, body.B <= 0, body.B + 1, body.B | float, [1, body.B] | sum]",
                "[false,false,null,0,1]",
            ),
            ("[body.B, body.B == none, body.B[:3], body.B | map('upper')]", "[null,true,null,[]]"),
        ],
    );
}

#[test]
fn numbers_are_exact_also_as_text() {
    assert_values(
        r#"{"zero":"0.00","tax":"5.00","id":820982911946154508,"p":1.10,"big":1234567890123456789012345678901234567890123}"#,
        &[
            (r#"[body.zero == 0, body.zero != 0, body.zero == "0", "abc" == 0]"#, "[true,false,false,false]"),
            (r#"[body.id == "820982911946154508", body.id == "820982911946154509"]"#, "[true,false]"),
            (r#"[body.id in ["820982911946154508"], body.id > 820982911946154507.9]"#, "[true,true]"),
            (r#"[body.tax + body.tax, "19.99" + "5.00", 0.1 + 0.2, "19.99" - 20]"#, "[10,24.99,0.3,-0.01]"),
            (
                r#"[body.tax / 2, body.tax * "3", -body.tax, 1 / 3]"#,
                "[2.5,15,-5,0.3333333333333333333333333333]",
            ),
            (
                "[7 // 2, -7 // 2, -7 % 3, 7 % -3, 5.5 % 2, 2 ** 10, 2 ** -1, 9 ** 0.5]",
                "[3,-4,2,-2,1.5,1024,0.5,3]",
            ),
            (
                r##"[body.p, "#" ~ body.id, body.id | int, body.id | float]"##,
                r##"[1.10,"#820982911946154508",820982911946154508,820982911946154508]"##,
            ),
            ("body.big + 1", "1234567890123456789012345678901234567890124"),
            (
                r#"["9.00" < "100.00", " +5 " == 5, ".5" == 0.5, "1e3" == 1000, "a" < "b"]"#,
                "[true,true,true,true,true]",
            ),
            (
                r#"["Order " + body.id, body.tax + " EUR", body.tax | string + body.tax]"#,
                r#"["Order 820982911946154508","5.00 EUR","5.005.00"]"#,
            ),
            (
                r#"["true" == true, "false" == true, [1, "2"] == [1.0, 2], {"a": 1} == {"a": 2}]"#,
                "[true,false,true,false]",
            ),
        ],
    );
}

#[test]
fn text_that_is_no_number_fails_where_one_belongs() {
    for text in ["body.p > 100", "body.p | float > 1", "body.p * 2", "body.p + body.q", "[body.p] | sum"] {
        let cause = matches(text, r#"{"p":"1,200.00","q":"5"}"#).unwrap_err();
        assert!(cause.contains("no number") && cause.contains("body.p") && !cause.contains("200"), "{cause}");
    }
    assert!(matches("1 / body.n", r#"{"n":"0.0"}"#).unwrap_err().contains("zero"));
    assert!(matches("body.length > 1", "[]").unwrap_err().contains("| length"));
}

#[test]
fn times_are_compared_as_times() {
    assert_values(
        r#"{"at":"2026-12-31T21:00:00-05:00","unix":1798768800,"ms":1798768800000}"#,
        &[
            (
                r#"[body.at >= "2027-01-01T00:00:00Z", body.at > "2027-01-01", body.unix > "2027-01-01"]"#,
                "[true,true,true]",
            ),
            (
                "[body.at | time == body.unix, body.ms | time == body.at, body.at | time | int]",
                "[true,true,1798768800]",
            ),
            ("[received_at - body.at, body.at | time + 3600]", r#"[122400,"2026-12-31T22:00:00-05:00"]"#),
            (r#"body.unix | format_time("%a %H:%M %z", "America/New_York")"#, r#""Thu 21:00 -0500""#),
            (
                r#"["2027-01-01 02:00:00 UTC", "2027-01-01 02:00:00", "Fri, 01 Jan 2027 02:00:00 GMT"] | map("time") | unique"#,
                r#"["2027-01-01T02:00:00Z"]"#,
            ),
            (r#"["2027-01-01T01:00:00Z", body.at] | max"#, r#""2026-12-31T21:00:00-05:00""#),
        ],
    );
}

#[test]
fn a_stray_byte_or_half_a_letter_spoils_only_itself() {
    for body in
        [&b"{\"name\":\"Ren\xe9\",\"total\":500}"[..], br#"{"\ud83d":1,"name":"Ren\ud83d","total":500}"#]
    {
        assert_eq!(
            matches("body.total > 100 and body.name is string and body.name | length == 4", body),
            Ok(true)
        );
        assert_eq!(value("body.name", body).as_deref(), Ok("\"Ren\u{fffd}\""));
    }
}

#[test]
fn small_and_large_objects_are_read_alike() {
    for padding in [0, 1000] {
        let body = format!(r#"{{"b":1,"\u00e4":2,"b":3,"a":"{}"}}"#, "x".repeat(padding));
        assert_values(
            &body,
            &[(r#"[body.b, body["ä"], body | list, "c" in body]"#, r#"[3,2,["a","b","ä"],false]"#)],
        );
    }
}

#[test]
fn slices_are_pythons() {
    assert_values(
        "[0,1,2,3,4]",
        &[
            (
                "[body[:2], body[-2:], body[1:4:2], body[::-2], body[3:1:-1], body[9:], body[3:1]]",
                "[[0,1],[3,4],[1,3],[4,2,0],[3,2],[],[]]",
            ),
            (r#"["größe"[:3], "größe"[-2:], "größe"[::-1], "größe"[2]]"#, r#"["grö","ße","eßörg","ö"]"#),
        ],
    );
}

#[test]
fn a_path_below_a_null_is_null_and_not_defined() {
    assert_values(
        r#"{"c":null,"all":[{"a":null},{"a":{"b":1}},{}]}"#,
        &[
            (
                r#"["[skip]" not in body.c.m, body.c.m | length == 0, body.c.m[0].x is none]"#,
                "[true,true,true]",
            ),
            (r#"[body.c.m, body.c.m is defined, body.c.m | upper | default("-")]"#, r#"[null,false,"-"]"#),
            ("(1 if body.c.m is none else 2) | default(3)", "1"),
            (r#"body.all | selectattr("a.b", "none")"#, r#"[{"a":null}]"#),
            (r#"body.all | selectattr("a.b", "defined") | length"#, "1"),
        ],
    );
}

#[test]
fn an_item_that_lacks_a_field_spoils_no_list() {
    assert_values(
        r#"[{"price":"19.99"},{"sku":"b"},{}]"#,
        &[
            (r#"[body | sum(attribute="price"), body | map(attribute="price") | sum]"#, "[19.99,19.99]"),
            (r#"body | map(attribute="sku")"#, r#"[null,"b",null]"#),
            (r#"body | map(attribute="sku") | map("upper")"#, r#"["","B",""]"#),
            (r#"body | map(attribute="sku") | select("defined")"#, r#"["b"]"#),
            (r#"body | map(attribute="sku") | unique"#, r#"[null,"b"]"#),
            (r#"body | map(attribute="price") | min"#, r#""19.99""#),
            (r#"body | map(attribute="price") | map("float") | sum"#, "19.99"),
            (r#"[body | join("/", "sku"), body | map(attribute="sku") | join]"#, r#"["/b/","b"]"#),
        ],
    );
}

#[test]
fn a_pattern_keeps_its_escapes() {
    assert_values(
        r#"{"t":"a Fix b Fixed","c":"a\bb"}"#,
        &[
            (r#"[body.t is matching("\bFix\b"), "Fixed" is matching("\bFix\b")]"#, "[true,false]"),
            (r#"body.t | regex_replace("\b(Fix)\b", "<\1>")"#, r#""a <Fix> b Fixed""#),
            (r#"[body.t | regex_search("\bF\w+d\b"), body.t is matching("\\bFix\\b")]"#, r#"["Fixed",true]"#),
            (r#"["Fix", "Fixed"] | select("matching", "Fix\b")"#, r#"["Fix"]"#),
            (r#"body.c | regex_replace("[\x01-\x08]", "")"#, r#""ab""#),
        ],
    );
}

#[test]
fn a_name_can_end_in_a_number_after_a_hyphen() {
    assert_values(
        r#"{"address":"y","address-1":"x","o-2":{"p-2027-01":7},"n":5}"#,
        &[
            (
                r#"[body.address-1 == "x", body.address-1 | upper, "a" ~ body.address-1]"#,
                r#"[true,"X","ax"]"#,
            ),
            ("[body.o-2.p-2027-01, body.address-1 is defined, body.address-2 is defined]", "[7,true,false]"),
            ("[body.n-1, body.n - 1, body.n-1-2, body.n-1.5, body.n-1 + 2]", "[4,4,2,3.5,6]"),
            ("[2 * body.n-1, body.n-1 * 2, 9 - body.n-1, -body.n-1, 2 * (body.n-1)]", "[9,3,3,-6,8]"),
            (r#""body.n-1""#, r#""body.n-1""#),
        ],
    );
}

#[test]
fn a_time_less_a_unix_time_is_an_age() {
    assert_values(
        r#"{"s":1798891195,"ms":1798891194500,"text":"1798891195000"}"#,
        &[
            ("[received_at - body.s, received_at - body.ms, received_at - body.text]", "[5,5.5,5]"),
            ("[body.text - received_at, received_at - 3600]", r#"[-5,"2027-01-02T11:00:00Z"]"#),
        ],
    );
}

#[test]
fn a_zone_is_written_by_its_abbreviation() {
    assert_values(
        "{}",
        &[
            (r#"received_at | format_time("%Z %%Z %z", "Europe/Berlin")"#, r#""CET %Z +0100""#),
            (r#""2027-07-01" | time("Europe/Berlin") | format_time("%H %Z")"#, r#""02 CEST""#),
            (
                r#"[received_at | format_time("%Z"), received_at | format_time("%Z", "+01:00")]"#,
                r#"["UTC","+01:00"]"#,
            ),
        ],
    );
}
