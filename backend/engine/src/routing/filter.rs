//! `when` filters and `key` expressions.

use minijinja::{
    Error, ErrorKind, Expression,
    machinery::{Span, Token},
};
use sha2::{Digest, Sha256};

use super::{
    Subject,
    language::{Form, LANGUAGE, check_names, describe, tokens},
    rewrite::Rewritten,
};

pub struct Compiled {
    expression: Expression<'static, 'static>,
    source: Rewritten,
}

fn compile(text: &str) -> Result<Compiled, String> {
    let tokens = tokens(text, Form::Expression)?;
    if text.trim_start().starts_with("{{") {
        return Err("write the expression without {{ }}".into());
    }
    let source = Rewritten::of(text, &tokens);
    let expression =
        LANGUAGE.compile_expression_owned(source.text.clone()).map_err(|error| describe(&error, &source))?;
    check_names(&tokens, expression.undeclared_variables(false))?;
    Ok(Compiled { expression, source })
}

/// A filter is split at `or` and `and`, so that an absent field spoils only the comparison it is in:
/// `body.a > 1 or body.b > 1` matches an event that has `b` alone.
pub enum Filter {
    Any(Vec<Filter>),
    All(Vec<Filter>),
    Test(Compiled),
}

impl Filter {
    pub fn compile(text: &str) -> Result<Self, String> {
        compile(text)?;
        Self::split(text, &tokens(text, Form::Expression)?)
    }

    fn split(text: &str, tokens: &[(Token, Span)]) -> Result<Self, String> {
        let parts_between = |word| split_outside_brackets(tokens, word);
        let each =
            |parts: Vec<_>| parts.into_iter().map(|part| Self::split(text, part)).collect::<Result<_, _>>();
        if parts_between("if").len() == 1 {
            for (word, join) in [("or", Self::Any as fn(_) -> _), ("and", Self::All)] {
                let parts = parts_between(word);
                if parts.len() > 1 {
                    return each(parts).map(join);
                }
            }
        }
        if let [(Token::ParenOpen, _), inner @ .., (Token::ParenClose, _)] = tokens
            && let Ok(filter) = Self::split(text, inner)
        {
            return Ok(filter);
        }
        let range = tokens
            .first()
            .zip(tokens.last())
            .map(|((_, first), (_, last))| first.start_offset as usize..last.end_offset as usize);
        compile(range.and_then(|range| text.get(range)).unwrap_or_default()).map(Self::Test)
    }

    pub fn matches(&self, subject: &Subject) -> Result<bool, String> {
        let first_that_is = |parts: &[Self], wanted: bool| {
            parts
                .iter()
                .map(|part| part.matches(subject))
                .find(|result| *result != Ok(!wanted))
                .unwrap_or(Ok(!wanted))
        };
        match self {
            Self::Any(parts) => first_that_is(parts, true),
            Self::All(parts) => first_that_is(parts, false),
            Self::Test(test) => match test.expression.eval(subject.variables()) {
                Ok(value) => Ok(value.is_true()),
                Err(error) if is_about_absence(&error) => Ok(false),
                Err(error) => Err(describe(&error, &test.source)),
            },
        }
    }
}

/// Arithmetic on an absent field is reported as an invalid operation on "undefined".
fn is_about_absence(error: &Error) -> bool {
    let on_undefined = |detail: &str| detail.starts_with("tried to use") && detail.contains("undefined");
    error.kind() == ErrorKind::UndefinedError || error.detail().is_some_and(on_undefined)
}

fn split_outside_brackets<'a, 't>(
    tokens: &'a [(Token<'t>, Span)],
    word: &str,
) -> Vec<&'a [(Token<'t>, Span)]> {
    let (mut depth, mut after_dot) = (0, false);
    let is_separator = |(token, _): &(Token, Span)| {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
            _ => {}
        }
        let is_field = std::mem::replace(&mut after_dot, matches!(token, Token::Dot));
        depth == 0 && !is_field && matches!(token, Token::Ident(name) if *name == word)
    };
    tokens.split(is_separator).collect()
}

/// Gives the key that an event is kept in order by.
pub struct KeyExpression(Compiled);

impl KeyExpression {
    const LONGEST: usize = 200;

    pub fn compile(text: &str) -> Result<Self, String> {
        compile(text).map(Self)
    }

    /// An event that lacks the field has no key, and waits for no other.
    pub fn of(&self, subject: &Subject) -> Option<String> {
        let value = self
            .0
            .expression
            .eval(subject.variables())
            .ok()
            .filter(|value| !value.is_undefined() && !value.is_none())?;
        let key = value.to_string();
        // A digest keeps long keys apart, where cutting them would not.
        Some(if key.len() > Self::LONGEST { hex::encode(Sha256::digest(key)) } else { key })
    }
}
