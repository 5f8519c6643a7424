mod bounds;
mod docs;
mod meaning;
mod mistakes;
mod properties;
mod templates;

use bytes::Bytes;
use switchboard_shared::Headers;

use super::*;

fn event(body: impl AsRef<[u8]>) -> Subject {
    let mut headers = Headers::from_iter([("X-Shop", "north")]);
    headers.push_query("site=a+b&tag=1&tag=2");
    let (source, received_at) = ("shop".parse().unwrap(), "2027-01-02T12:00:00Z".parse().unwrap());
    let mut subject = Subject::new(source, received_at, headers, Bytes::copy_from_slice(body.as_ref()));
    (subject.event_type, subject.sender_id) = ("orders/paid".into(), "w-1".into());
    subject
}

fn secrets() -> Secrets {
    let secrets = [("pager", r#"p4"ss"#), ("env-ROOM", r#"o"ps"#), ("env-LIMIT", "100")];
    secrets.map(|(name, value)| (name.parse().unwrap(), value.into())).into()
}

fn in_route<T>(compile: impl FnOnce(Context) -> T) -> T {
    let withholds_header = &|name: &str| name == "cookie";
    compile(Context {
        purpose: Purpose::Route,
        secrets: &secrets(),
        withholds_header,
        withholds_parameter: |_| false,
    })
}

fn filter(text: &str) -> Result<Expression, String> {
    in_route(|context| Expression::compile(text, context))
}

fn template(text: &str) -> Result<Template, String> {
    in_route(|context| Template::compile(text, context))
}

#[track_caller]
fn matches(text: &str, body: impl AsRef<[u8]>) -> Result<bool, String> {
    filter(text).unwrap_or_else(|cause| panic!("{text}: {cause}")).matches(&event(body))
}

#[track_caller]
fn render(text: &str, body: impl AsRef<[u8]>) -> Result<String, String> {
    template(text).unwrap_or_else(|cause| panic!("{text}: {cause}")).render(&event(body), &secrets())
}

/// The JSON of one expression.
#[track_caller]
fn value(expression: &str, body: impl AsRef<[u8]>) -> Result<String, String> {
    render(&format!("{{{{ {expression} }}}}"), body)
}
