//! From MiniJinja's syntax tree to ours. Whatever can be found wrong without an event is refused here.

mod expressions;
mod statements;

use minijinja::machinery::{Span, parse, parse_expr};
use switchboard_shared::config::Field;

use super::{
    Context, Purpose,
    failure::Place,
    secrets::{self, Piece},
    syntax::{self, Form},
    tree::{Block, Kind, Node, Variable},
};

/// Filters and steps of a path count as levels too, so this is more than brackets may nest.
const DEEPEST: usize = 64;

struct Lowering<'t> {
    context: Context<'t>,
    /// As its author wrote it.
    source: &'t str,
    /// What the parser got: `source`, with a name of the same length in place of each `${NAME}` and `name-1`.
    parsed: &'t str,
    depth: usize,
    /// The names that the template has set so far.
    locals: Vec<&'t str>,
    namespaces: Vec<&'t str>,
    mentions_loop: bool,
    /// In a condition a secret only decides a branch. Anywhere else its value could get into the output.
    is_in_condition: bool,
    output: statements::Output,
}

type Lowered<T> = Result<T, String>;

pub fn expression(text: &str, context: Context) -> Lowered<Node> {
    let parsed = parsable(text, Form::Expression, context)?;
    let tree = parse_expr(&parsed).map_err(|error| syntax::describe(&error, text))?;
    let mut lowering = Lowering::new(text, &parsed, context);
    lowering.is_in_condition = context.purpose == Purpose::Route;
    lowering.node(&tree)
}

pub fn template(text: &str, context: Context) -> Lowered<Block> {
    let parsed = parsable(text, Form::Template, context)?;
    let tree =
        parse(&parsed, "template", Default::default()).map_err(|error| syntax::describe(&error, text))?;
    let mut lowering = Lowering::new(text, &parsed, context);
    let block = lowering.block(std::slice::from_ref(&tree))?;
    lowering.output.check(context.secrets).map(|()| block)
}

pub fn field(field: &Field) -> Node {
    let text = |text: &str| unplaced(Kind::Text(text.into()));
    match field {
        Field::Header(name) => unplaced(Kind::Header(text(name).into())),
        Field::Body(path) => path.iter().fold(unplaced(Kind::Variable(Variable::Body)), |owner, name| {
            unplaced(Kind::Member([owner, text(name)].into()))
        }),
    }
}

fn parsable(text: &str, form: Form, context: Context) -> Lowered<String> {
    let stand_in = |piece| match piece {
        Piece::Plain(text) => text.to_owned(),
        Piece::Variable { written, .. } => "_".repeat(written.len()),
    };
    let parsable: String = secrets::pieces(text, context.secrets).into_iter().map(stand_in).collect();
    syntax::check(&parsable, form)
}

fn unplaced(kind: Kind) -> Node {
    Node { kind, place: Place::default() }
}

fn place_of(span: Span) -> Place {
    Place::new(span.start_offset..span.end_offset)
}

impl<'t> Lowering<'t> {
    fn new(source: &'t str, parsed: &'t str, context: Context<'t>) -> Self {
        Self {
            context,
            source,
            parsed,
            depth: 0,
            locals: Vec::new(),
            namespaces: Vec::new(),
            mentions_loop: false,
            is_in_condition: false,
            output: statements::Output::default(),
        }
    }

    fn one_level_down<T>(&mut self, lower: impl FnOnce(&mut Self) -> Lowered<T>) -> Lowered<T> {
        if self.depth == DEEPEST {
            return Err(syntax::too_deep());
        }
        self.depth += 1;
        let lowered = lower(self);
        self.depth -= 1;
        lowered
    }

    /// What the author wrote for a slice of the parser's text.
    fn as_written(&self, parsed: &'t str) -> &'t str {
        let start = parsed.as_ptr().addr().wrapping_sub(self.parsed.as_ptr().addr());
        self.source.get(start..start.saturating_add(parsed.len())).unwrap_or(parsed)
    }
}
