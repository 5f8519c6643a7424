//! Where each sender puts an event's id, type and ordering key.

use sha2::{Digest, Sha256};
use switchboard_shared::{
    config::{Field, SourceConfig},
    limits,
    readable::json::{self, Token},
    signature::{Scheme, header},
};

use super::Fault;
use crate::{
    base::withheld,
    expr::{Context, Expression, Purpose, Secrets, Subject},
};

/// The type of an event that names none.
const UNTYPED: &str = "event";
const LONGEST_KEY: usize = 200;
/// The most bytes of JSON that one byte of text can take.
const ESCAPED_BYTES: usize = 6;

/// A source's expressions. A stored one that no longer compiles fails on each event, with the cause.
pub struct Identity {
    scheme: Scheme,
    pub id: Option<Result<Expression, String>>,
    pub event_type: Option<Result<Expression, String>>,
    pub key: Option<Result<Expression, String>>,
}

impl Identity {
    pub fn of(source: &SourceConfig) -> Self {
        let signing = source.signing();
        let key = Context {
            purpose: Purpose::Key,
            secrets: &Secrets::new(),
            withholds_header: &|name| withheld::is_withheld_header(name, Some(&signing)),
            withholds_parameter: withheld::is_secret_parameter,
        };
        // The id and the type are read before any header is dropped.
        let name = |text: &Option<String>, purpose| {
            let context =
                Context { purpose, withholds_header: &|_| false, withholds_parameter: |_| false, ..key };
            let text = text.as_deref()?;
            Some(
                Field::plain(text)
                    .map_or_else(|| Expression::compile(text, context), |it| Ok(Expression::of_field(&it))),
            )
        };
        Self {
            scheme: source.scheme,
            id: name(&source.id, Purpose::Id),
            event_type: name(&source.event_type, Purpose::Type),
            key: source.key.as_deref().map(|text| Expression::compile(text, key)),
        }
    }

    /// Storage format 1 wrote `body["Message ID"]` as `body.Message ID`, which is no expression.
    pub fn of_stored(source: &SourceConfig) -> Self {
        let mut identity = Self::of(source);
        for (compiled, text) in
            [(&mut identity.id, &source.id), (&mut identity.event_type, &source.event_type)]
        {
            if let (Some(Err(_)), Some(field)) = (&compiled, text.as_deref().and_then(Field::split)) {
                *compiled = Some(Ok(Expression::of_field(&field)));
            }
        }
        identity
    }

    /// Sets the subject's type, and gives the sender's id unless the source has none.
    pub fn read(&self, subject: &mut Subject) -> Result<Option<String>, Fault> {
        let (id, event_type) = self.fixed_by_scheme(subject);
        let event_type = match &self.event_type {
            Some(expression) => {
                name_from(expression, subject, limits::EVENT_TYPE_BYTES).map_err(Fault::NoType)?
            }
            None => event_type,
        };
        subject.event_type =
            cut(event_type.as_deref().unwrap_or(UNTYPED), limits::EVENT_TYPE_BYTES).to_owned();
        let id = match &self.id {
            Some(expression) => {
                name_from(expression, subject, 2 * limits::SENDER_ID_BYTES).map_err(Fault::IdFailed)?
            }
            None => id,
        };
        match id {
            None if self.scheme != Scheme::Hmac || self.id.is_some() => Err(Fault::NoId),
            Some(id) if id.len() > limits::SENDER_ID_BYTES => Err(Fault::LongId),
            id => Ok(id),
        }
    }

    /// The id and the type.
    fn fixed_by_scheme(&self, subject: &Subject) -> (Option<String>, Option<String>) {
        let headers = subject.headers();
        let header = |name: &str| headers.get(name).filter(|value| !value.is_empty()).map(str::to_owned);
        let with_action = |name: Option<String>, action: Option<String>| match (name?, action) {
            (name, Some(action)) => Some(format!("{name}.{action}")),
            (name, None) => Some(name),
        };
        match self.scheme {
            Scheme::Shopify => {
                let is_events = headers.get(header::SHOPIFY_EVENTS_SIGNATURE).is_some();
                let own =
                    |name| header(&format!("{}-{name}", if is_events { "shopify" } else { "x-shopify" }));
                let topic = own("topic");
                // One merchant action has one event id under several topics.
                let by_event =
                    || Some(format!("{}:{}", topic.as_deref().unwrap_or(UNTYPED), own("event-id")?));
                (
                    own("webhook-id").or_else(by_event),
                    with_action(topic, is_events.then(|| own("action")).flatten()),
                )
            }
            Scheme::Stripe => fields(subject, ["id", "type"]).into(),
            Scheme::Github => {
                let [action] = fields(subject, ["action"]);
                (header("x-github-delivery"), with_action(header("x-github-event"), action))
            }
            Scheme::Standard => {
                let event_type =
                    fields(subject, ["type", "event", "event_type"]).into_iter().flatten().next();
                (header(header::StandardNames::of(headers).id), event_type)
            }
            Scheme::Hmac => (None, None),
        }
    }

    /// An event that lacks the key's field has none, and waits for no other.
    pub fn key_of(&self, subject: &Subject) -> Result<Option<String>, String> {
        let Some(expression) = &self.key else { return Ok(None) };
        // A digest keeps long keys apart, where cutting them would not.
        let shortened = |key: &str| {
            if key.len() > LONGEST_KEY { hex::encode(Sha256::digest(key)) } else { key.to_owned() }
        };
        expression.as_ref().map_err(String::clone)?.key(subject, shortened)
    }
}

fn cut(text: &str, most: usize) -> &str {
    text.split_at(text.floor_char_boundary(most)).0
}

fn name_from(
    expression: &Result<Expression, String>,
    subject: &Subject,
    most: usize,
) -> Result<Option<String>, String> {
    expression.as_ref().map_err(String::clone)?.name(subject, |name| cut(name, most).to_owned())
}

/// Top-level texts and numbers of the body. It stops once it has them all, so most of a body is never read.
fn fields<const N: usize>(subject: &Subject, names: [&str; N]) -> [Option<String>; N] {
    let mut found = [None; N];
    for member in json::members(subject.readable().bytes()).map_while(Result::ok) {
        if let Some((_, slot)) = names.iter().zip(&mut found).find(|(name, _)| name.as_bytes() == member.name)
        {
            *slot = Some(member.value);
            if found.iter().all(Option::is_some) {
                break;
            }
        }
    }
    // What is cut off here is too long for an id, and would be cut off a type.
    let most = ESCAPED_BYTES * 2 * limits::SENDER_ID_BYTES;
    found.map(|value| match Token::of(value?).ok()? {
        Token::Number(digits) => Some(cut(digits, most).to_owned()),
        Token::Text(escaped @ [_, ..]) => {
            Some(json::text(escaped.get(..most).unwrap_or(escaped)).into_owned())
        }
        _ => None,
    })
}
