//! Templates, which make the JSON that a destination wants.

use std::{fmt::Write, io};

use minijinja::{
    Environment, Error, ErrorKind, Value,
    machinery::{Span, Token},
    value::ValueKind,
};
use serde::de::IgnoredAny;
use switchboard_shared::limits::TEMPLATE_OUTPUT_BYTES;

use super::{
    Subject, json,
    language::{Form, LANGUAGE, check_names, describe, tokens},
    rewrite::Rewritten,
    secrets::{self, Secrets},
};

const NAME: &str = "template";

pub struct Template {
    language: Environment<'static>,
    source: Rewritten,
}

impl Template {
    pub fn compile(text: &str, secrets: &Secrets) -> Result<Self, String> {
        let written = tokens(text, Form::Template)?;
        let marked = secrets::mark(text, &written, secrets)?;
        let source = Rewritten::of(&marked, &tokens(&marked, Form::Template)?);
        let mut language = LANGUAGE.clone();
        let variables = language
            .add_template_owned(NAME, source.text.clone())
            .and_then(|()| Ok(language.get_template(NAME)?.undeclared_variables(false)))
            .map_err(|error| describe(&error, &source))?;
        check_names(&written, variables)?;
        check_shape(&written)?;
        Ok(Self { language, source })
    }

    pub fn render(&self, subject: &Subject) -> Result<String, String> {
        let mut output = Bounded(Vec::new());
        let rendered = self
            .language
            .get_template(NAME)
            .and_then(|template| template.render_captured_to(subject.variables(), &mut output).map(drop));
        match rendered {
            Err(error) if error.kind() == ErrorKind::WriteFailure => {
                Err(format!("it makes more than {} KiB", TEMPLATE_OUTPUT_BYTES / 1024))
            }
            Err(error) => Err(describe(&error, &self.source)),
            Ok(()) => {
                let text = String::from_utf8_lossy(&output.0).into_owned();
                secrets::check_uses(&text)?;
                check_json(&secrets::with_placeholders(&text)).map(|()| text)
            }
        }
    }
}

fn check_json(text: &str) -> Result<(), String> {
    serde_json::from_str::<IgnoredAny>(text)
        .map(drop)
        .map_err(|error| format!("it does not make valid JSON: {error}"))
}

/// A value brings its own quotes, so inside a string it would end that string.
fn check_shape(tokens: &[(Token, Span)]) -> Result<(), String> {
    let (mut in_string, mut escaped) = (false, false);
    // What the template makes when every value is "", which can be told only if it has no branches or loops.
    let mut sample = Some(String::new());
    for (token, _) in tokens {
        match token {
            Token::TemplateData(text) => {
                for character in text.chars() {
                    in_string ^= character == '"' && !escaped;
                    escaped = character == '\\' && !escaped;
                }
                sample = sample.map(|sample| sample + text);
            }
            Token::VariableStart if in_string => {
                return Err(r#"{{ }} stands inside quotes, but values bring their own; write {{ "Order " ~ body.name }} without quotes around it"#.into());
            }
            Token::VariableStart => sample = sample.map(|sample| sample + r#""""#),
            Token::BlockStart => sample = None,
            _ => {}
        }
    }
    sample.as_deref().map_or(Ok(()), check_json)
}

/// Writes every value as JSON, so that no payload can break out of a template.
pub(super) fn write_json(out: &mut impl Write, value: &Value) -> Result<(), Error> {
    if let Some(raw) = json::raw_text(value) {
        return Ok(out.write_str(raw)?);
    }
    match value.kind() {
        ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
        ValueKind::Invalid => return Err(Error::new(ErrorKind::InvalidOperation, value.to_string())),
        ValueKind::None => out.write_str("null")?,
        ValueKind::Bool => write!(out, "{}", value.is_true())?,
        ValueKind::Number => write!(out, "{value}")?,
        kind @ (ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) => {
            let is_map = kind == ValueKind::Map;
            out.write_char(if is_map { '{' } else { '[' })?;
            for (position, item) in value.try_iter()?.enumerate() {
                out.write_str(if position == 0 { "" } else { "," })?;
                if is_map {
                    write!(out, "{}:", serde_json::Value::String(item.to_string()))?;
                }
                write_json(out, &if is_map { value.get_item(&item)? } else { item })?;
            }
            out.write_char(if is_map { '}' } else { ']' })?;
        }
        _ => write!(out, "{}", serde_json::Value::String(value.to_string()))?,
    }
    Ok(())
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > TEMPLATE_OUTPUT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
