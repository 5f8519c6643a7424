//! Where the language would silently get a sender's value wrong, a filter is put on it before compiling.
//!
//! Left alone, the language holds any text to be greater than any number, though Shopify sends prices as
//! text, and it joins a null into a message as "None".

use minijinja::{
    Error, ErrorKind, Value,
    machinery::{Span, Token},
    value::ValueKind,
};

pub const AS_NUMBER: &str = "_number";
pub const AS_TEXT: &str = "_text";

/// For what is ordered against a number. Null counts as absent.
pub fn as_number(value: Value) -> Result<Value, Error> {
    let Some(text) = value.as_str().map(str::trim) else {
        return Ok(if value.is_none() { Value::UNDEFINED } else { value });
    };
    let fraction = || text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from);
    let number = text.parse::<i128>().ok().map(Value::from).or_else(fraction);
    number
        .ok_or_else(|| Error::new(ErrorKind::InvalidOperation, "text that is no number is compared with one"))
}

/// For what `~` joins.
pub fn as_text(value: Value) -> Value {
    match value.kind() {
        ValueKind::None => "".into(),
        ValueKind::Bool => value.is_true().to_string().into(),
        _ => value,
    }
}

/// `text`, whose tokens these are, with the filters in place.
pub fn with_filters(text: &str, tokens: &[(Token, Span)]) -> String {
    let is_number =
        |token: Option<&(Token, Span)>| matches!(token, Some((Token::Int(_) | Token::Float(_), _)));
    let mut places = Vec::new();
    for (position, (token, _)) in tokens.iter().enumerate() {
        let Some((before, [_, after @ ..])) = tokens.split_at_checked(position) else { continue };
        let (left, right) = (before.last(), last_of_operand(after));
        match token {
            Token::Tilde => places.extend([(left, AS_TEXT), (right, AS_TEXT)]),
            Token::Gt | Token::Gte | Token::Lt | Token::Lte => {
                if is_number(after.iter().find(|(token, _)| !matches!(token, Token::Minus))) {
                    places.push((left, AS_NUMBER));
                } else if is_number(left) && !matches!(before, [.., (Token::Dot, _), _]) {
                    places.push((right, AS_NUMBER));
                }
            }
            _ => {}
        }
    }
    let mut places: Vec<_> =
        places.into_iter().filter_map(|(last, filter)| Some((last?.1.end_offset as usize, filter))).collect();
    places.sort();
    places.dedup();
    let (mut filtered, mut copied) = (String::new(), 0);
    for (end, filter) in places {
        filtered.extend([text.get(copied..end).unwrap_or_default(), "|", filter, " "]);
        copied = end;
    }
    filtered + text.get(copied..).unwrap_or_default()
}

/// A piece of what [`with_filters`] made, as its author wrote it.
pub fn without_filters(text: &str) -> String {
    let strip =
        |text: String, filter| text.replace(&format!("|{filter} "), "").replace(&format!("|{filter}"), "");
    [AS_NUMBER, AS_TEXT].into_iter().fold(text.to_owned(), strip)
}

/// The last token of the operand that `tokens` begin with.
fn last_of_operand<'a, 't>(tokens: &'a [(Token<'t>, Span)]) -> Option<&'a (Token<'t>, Span)> {
    let (mut depth, mut after_dot) = (0, false);
    let belongs = |(token, _): &&(Token, Span)| {
        let is_field = std::mem::replace(&mut after_dot, matches!(token, Token::Dot));
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
            _ if depth > 0 || is_field => {}
            Token::Ident("and" | "or" | "not" | "in" | "is" | "if" | "else" | "recursive") => return false,
            Token::Tilde | Token::Comma | Token::Colon | Token::VariableEnd | Token::BlockEnd => {
                return false;
            }
            Token::Eq | Token::Ne | Token::Gt | Token::Gte | Token::Lt | Token::Lte => return false,
            _ => {}
        }
        depth >= 0
    };
    tokens.iter().take_while(belongs).last()
}
