//! Checks on an expression's text, before MiniJinja parses it, and the wording of that parser's errors.

use minijinja::machinery::{Span, Token, tokenize};
use switchboard_shared::{is_invisible, limits};

use super::{budget::DEPTH, failure::Place};

/// The parser calls itself for each `elif` and `else`, and builds a level of its tree for each operator.
const MOST_BRANCHES: usize = 200;
const MOST_OPERATORS: usize = 2500;

/// What people paste or bring from other languages, and what to write.
const HABITS: [(&str, &str); 9] = [
    ("\u{a0}", "replace the non-breaking space"),
    ("“", "replace the curly quotes"),
    ("‘", "replace the curly quotes"),
    ("&&", "write and for &&"),
    ("||", "write or for ||"),
    ("===", "write == for ==="),
    (" = ", "write == to compare"),
    (" contains ", "write \"x\" in body.name for contains"),
    ("!body", "write not for !"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Expression,
    Template,
}

type Tokens<'t> = [(Token<'t>, Span)];

/// Gives the text for the parser, which is as long as `text`. Parsing that cannot overflow the stack.
pub fn check(text: &str, form: Form) -> Result<String, String> {
    if text.len() > limits::EXPRESSION_BYTES {
        return Err(format!("it is longer than {} bytes; shorten it", limits::EXPRESSION_BYTES));
    }
    if form == Form::Expression && text.trim_start().starts_with("{{") {
        return Err("write the expression without {{ }}".into());
    }
    if form == Form::Expression && text.contains(is_invisible) {
        return Err("it holds an invisible character, such as a zero-width space; type it again".into());
    }
    let parsable = with_numbered_names(text, form);
    let tokens = tokenize(&parsable, form == Form::Expression, Default::default());
    let tokens: Vec<_> = tokens.collect::<Result<_, _>>().map_err(|error| describe(&error, text))?;
    check_nesting(&tokens)?;
    check_hyphens(text, &tokens).map(|()| parsable.clone())
}

/// Makes one name of `address-1` in `body.address-1`, by a `_` for its `-`. Beside an operator such as `*` it
/// stays a subtraction, which would otherwise be done out of turn.
fn with_numbered_names(text: &str, form: Form) -> String {
    let (mut parsable, mut name_end) = (text.to_owned(), 0);
    let (mut follows_operator, mut outer) = (false, Vec::new());
    let (mut follows_dot, mut is_header) = (false, false);
    for (token, span) in tokenize(text, form == Form::Expression, Default::default()).map_while(Result::ok) {
        let end = span.end_offset as usize;
        match token {
            Token::Minus | Token::Int(_) | Token::Float(_) if (span.start_offset as usize) < name_end => {}
            Token::Ident(_) if follows_dot && !follows_operator && !is_header => {
                let numbers = numbers_after_name(text.get(end..).unwrap_or_default());
                name_end = end + numbers.len();
                parsable.replace_range(end..name_end, &numbers.replace('-', "_"));
            }
            Token::Mul | Token::Div | Token::FloorDiv | Token::Mod | Token::Pow | Token::Minus => {
                follows_operator = true;
            }
            Token::ParenOpen | Token::BracketOpen => outer.push(std::mem::take(&mut follows_operator)),
            Token::ParenClose | Token::BracketClose => follows_operator = outer.pop().unwrap_or_default(),
            Token::Ident("and" | "or" | "if" | "else" | "in") if !follows_dot => follows_operator = false,
            Token::Ident(_) | Token::Dot | Token::Int(_) => {}
            _ => follows_operator = false,
        }
        if !matches!(token, Token::Dot) {
            is_header = !follows_dot && matches!(token, Token::Ident("headers"));
        }
        follows_dot = matches!(token, Token::Dot);
    }
    parsable
}

/// The `-1` or `-2027-01` that `text` starts with, unless what follows shows it to be arithmetic.
fn numbers_after_name(text: &str) -> &str {
    let is_digit = |it: char| it.is_ascii_digit();
    let mut rest = text;
    while let Some(number) = rest.strip_prefix('-').filter(|number| number.starts_with(is_digit)) {
        rest = number.trim_start_matches(is_digit);
    }
    let is_arithmetic = rest.starts_with(|it: char| it.is_alphabetic() || it == '_')
        || rest.strip_prefix('.').is_some_and(|fraction| fraction.starts_with(is_digit))
        || rest.trim_start().starts_with(['*', '/', '%']) && !rest.trim_start().starts_with("%}");
    text.strip_suffix(rest).filter(|_| !is_arithmetic).unwrap_or_default()
}

fn check_nesting(tokens: &Tokens) -> Result<(), String> {
    let (mut depth, mut prefixes, mut branches, mut operators) = (0_usize, 0, 0, 0);
    let (mut starts_tag, mut is_in_set) = (false, false);
    for (token, _) in tokens {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::Ident("for" | "if" | "with" | "filter" | "autoescape") if starts_tag => depth += 1,
            // Only a `set` without `=` opens a block, so an `=` takes the level back.
            Token::Ident("set") if starts_tag => (depth, is_in_set) = (depth + 1, true),
            Token::Assign if is_in_set => (depth, is_in_set) = (depth.saturating_sub(1), false),
            Token::Pipe | Token::BlockEnd => is_in_set = false,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth = depth.saturating_sub(1),
            Token::Ident("endfor" | "endif" | "endset" | "endwith" | "endfilter" | "endautoescape")
                if starts_tag =>
            {
                depth = depth.saturating_sub(1);
            }
            Token::Ident("elif") => branches += 1,
            Token::Ident("else") if !starts_tag => branches += 1,
            _ => {}
        }
        prefixes = if matches!(token, Token::Minus | Token::Ident("not")) { prefixes + 1 } else { 0 };
        operators = match token {
            Token::VariableStart | Token::BlockStart => 0,
            Token::Ident("and" | "or" | "if" | "is" | "not") => operators + 1,
            Token::Ident(_) | Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Comma => operators,
            _ => operators + 1,
        };
        starts_tag = matches!(token, Token::BlockStart);
        if depth + prefixes > usize::from(DEPTH) {
            return Err(too_deep());
        }
        if branches > MOST_BRANCHES || operators > MOST_OPERATORS {
            return Err("it has too many branches or operators; look values up in a list or an object".into());
        }
    }
    Ok(())
}

pub fn too_deep() -> String {
    "it nests too deeply; split it up".to_owned()
}

/// `body.order-id` would subtract the event's id from `body.order`, and never match.
fn check_hyphens(text: &str, tokens: &Tokens) -> Result<(), String> {
    let is_set = |name: &str| {
        let declares = |pair: &Tokens| match pair {
            [(Token::Ident("set" | "for" | "with") | Token::Comma, _), (Token::Ident(declared), _)] => {
                *declared == name
            }
            _ => false,
        };
        tokens.windows(2).any(declares)
    };
    for window in tokens.windows(5) {
        let [(owner, _), (Token::Dot, dot), (Token::Ident(_), first), (Token::Minus, _), (after, last)] =
            window
        else {
            continue;
        };
        let is_name = match after {
            _ if last.start_offset != first.end_offset + 1 => false,
            Token::Ident("body" | "headers" | "query" | "loop") => matches!(owner, Token::Ident("headers")),
            Token::Ident(name) => !is_set(name),
            _ => matches!(owner, Token::Ident("headers")),
        };
        if is_name {
            let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-';
            let (before, rest) = text.split_at_checked(dot.start_offset as usize).unwrap_or_default();
            let name = rest.split(|it| !is_in_name(it)).find(|word| !word.is_empty()).unwrap_or_default();
            let owner = before.rsplit(|it| !is_in_name(it) && it != '.').next().unwrap_or_default();
            return Err(format!(r#"a - in a name is read as a minus; write {owner}["{name}"]"#));
        }
    }
    Ok(())
}

pub fn describe(error: &minijinja::Error, text: &str) -> String {
    let cause: String = error.detail().unwrap_or("it cannot be read").chars().take(300).collect();
    let habit = HABITS.iter().find(|(habit, _)| text.contains(habit) && !text.contains("set "));
    let is_foreign = cause == "unexpected character" && !text.is_ascii();
    let foreign = is_foreign.then_some(r#"put letters outside ASCII in quotes, as in body["größe"]"#);
    match habit.map(|(_, advice)| *advice).or(foreign) {
        Some(advice) => format!("{cause}; {advice}"),
        None => {
            let place = error.range().map(|range| Place::new(range.start as u32..range.end as u32));
            format!("{cause}{}", place.unwrap_or_default().mention(text))
        }
    }
}
