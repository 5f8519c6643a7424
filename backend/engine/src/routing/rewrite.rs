//! The language's operators cannot be replaced, so calls of those in `operands` are written into the text:
//! `a < b` becomes `_in_order(a,"<",b)`, and `a ~ b` becomes `_text(a) ~ _text(b)`.

use std::ops::Range;

use minijinja::machinery::{Span, Token};

use super::operands::{FACTOR, IN_ORDER, TEXT};

/// How tightly a token binds, the loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Boundary,
    Equality,
    Order,
    Sum,
    Join,
    Product,
    Operand,
}

/// A token, and how many brackets are open around it. A bracket is outside itself.
struct Piece {
    binding: Binding,
    depth: i32,
    place: Range<usize>,
}

#[derive(Default)]
pub struct Rewritten {
    pub text: String,
    original: String,
    /// Where each stretch that was copied begins, in `text` and in the original.
    stretches: Vec<(usize, Range<usize>)>,
}

impl Rewritten {
    pub fn of(original: &str, tokens: &[(Token, Span)]) -> Self {
        let mut rewritten = Self { original: original.to_owned(), ..Self::default() };
        let (mut copied, end) = (0, original.len()..original.len());
        for (place, with) in edits(original, tokens).into_iter().chain([(end, String::new())]) {
            rewritten.stretches.push((rewritten.text.len(), copied..place.start));
            rewritten.text.extend([original.get(copied..place.start).unwrap_or_default(), &with]);
            copied = place.end;
        }
        rewritten
    }

    /// What the author wrote for this part of the text.
    pub fn as_written(&self, part: Range<usize>) -> Option<&str> {
        let in_original = |offset: usize| {
            let (start, copied) = self.stretches.iter().rfind(|(start, _)| *start <= offset)?;
            Some(copied.end.min(copied.start + offset - start))
        };
        self.original.get(in_original(part.start)?..in_original(part.end)?)
    }
}

/// What to put in place of which parts of the text, in order.
fn edits(text: &str, tokens: &[(Token, Span)]) -> Vec<(Range<usize>, String)> {
    let pieces = pieces(tokens);
    let (mut calls, mut edits) = (Vec::new(), Vec::new());
    for (position, (token, _)) in tokens.iter().enumerate() {
        let Some((before, [operator, after @ ..])) = pieces.split_at_checked(position) else { continue };
        let sides = |tighter_than| {
            let left =
                farthest(before.iter().rev(), operator, tighter_than)?.place.start..before.last()?.place.end;
            let right = after.first()?.place.start..farthest(after.iter(), operator, tighter_than)?.place.end;
            Some([left, right])
        };
        let mut wrap_operands = |function| {
            let operands = sides(operator.binding).into_iter().flatten();
            calls.extend(operands.map(|place| (place.start, operator.binding, place.end, function)));
        };
        match (token, operator.binding) {
            (_, Binding::Join) => wrap_operands(TEXT),
            (Token::Mul, Binding::Product) => wrap_operands(FACTOR),
            // All the signs of `1 < a < 5` find the same chain. One with `==` in it is left as it is.
            (_, Binding::Order) if sides(Binding::Equality) == sides(Binding::Boundary) => {
                let Some([left, right]) = sides(Binding::Boundary) else { continue };
                calls.push((left.start, operator.binding, right.end, IN_ORDER));
                let sign = text.get(operator.place.clone()).unwrap_or_default();
                edits.push((operator.place.clone(), format!(",\"{sign}\",")));
            }
            _ => {}
        }
    }
    calls.sort();
    calls.dedup();
    for (start, _, end, function) in calls {
        edits.extend([(start..start, format!(" {function}(")), (end..end, ")".to_owned())]);
    }
    edits.sort_by_key(|(place, _)| (place.start, place.end));
    edits
}

/// The far end of an operator's operand, going away from the operator.
fn farthest<'a>(
    away: impl Iterator<Item = &'a Piece>,
    operator: &Piece,
    tighter_than: Binding,
) -> Option<&'a Piece> {
    let belongs = |piece: &&Piece| {
        piece.depth > operator.depth || piece.depth == operator.depth && piece.binding > tighter_than
    };
    away.take_while(belongs).last()
}

fn pieces(tokens: &[(Token, Span)]) -> Vec<Piece> {
    let (mut pieces, mut depth, mut previous, mut awaits_operand) = (Vec::new(), 0, None, true);
    for (token, span) in tokens {
        let opens = matches!(token, Token::ParenOpen | Token::BracketOpen | Token::BraceOpen);
        depth -= i32::from(matches!(token, Token::ParenClose | Token::BracketClose | Token::BraceClose));
        let binding = binding(token, previous.replace(token), awaits_operand);
        pieces.push(Piece { binding, depth, place: span.start_offset as usize..span.end_offset as usize });
        depth += i32::from(opens);
        awaits_operand = opens || binding != Binding::Operand || matches!(token, Token::Pow | Token::Minus);
    }
    pieces
}

fn binding(token: &Token, previous: Option<&Token>, awaits_operand: bool) -> Binding {
    match (previous, token) {
        (Some(Token::Dot), _) | (Some(Token::Ident("is")), Token::Ident(_)) => Binding::Operand,
        (Some(Token::BlockStart), _) => Binding::Boundary,
        (_, Token::Ident("and" | "or" | "not" | "in" | "if" | "else" | "recursive")) => Binding::Boundary,
        (_, Token::Eq | Token::Ne) => Binding::Equality,
        (_, Token::Comma | Token::Colon | Token::Assign) => Binding::Boundary,
        (_, Token::VariableStart | Token::VariableEnd | Token::BlockStart | Token::BlockEnd) => {
            Binding::Boundary
        }
        (_, Token::Gt | Token::Gte | Token::Lt | Token::Lte) => Binding::Order,
        (_, Token::Plus | Token::Minus) if !awaits_operand => Binding::Sum,
        (_, Token::Tilde) => Binding::Join,
        (_, Token::Mul | Token::Div | Token::FloorDiv | Token::Mod) if !awaits_operand => Binding::Product,
        _ => Binding::Operand,
    }
}
