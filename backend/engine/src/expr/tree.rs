//! An expression or a template, ready to be evaluated. Every name in it is known to exist.

use super::{
    failure::Place,
    library::{Arguments, Function},
};

pub struct Node {
    pub kind: Kind,
    pub place: Place,
}

pub enum Kind {
    Null,
    Bool(bool),
    /// Its digits.
    Number(Box<str>),
    Text(Box<str>),
    Variable(Variable),
    /// A name that the template sets.
    Local(Box<str>),
    /// `headers[name]`
    Header(Box<Node>),
    /// `owner.name` and `owner[name]`
    Member(Box<[Node; 2]>),
    /// `owner.name-1`, which only the event can tell from a subtraction.
    MemberOrDifference(Box<Node>, Box<str>),
    /// `owner[start:stop:step]`. A bound that is left out is null.
    Slice(Box<[Node; 4]>),
    List(Box<[Node]>),
    Object(Box<[(Node, Node)]>),
    Not(Box<Node>),
    /// Operators are applied from left to right. A flat list keeps `a or b or …` off the stack.
    Chain(Box<Node>, Box<[(Operator, Node)]>),
    /// `a < b`, or `a < b <= c`
    Compare(Box<Node>, Box<[(Comparison, Node)]>),
    /// Conditions with their values, and the value for when none holds.
    Choice(Box<[(Node, Node)]>, Box<Node>),
    /// A filter, test or function, with its input.
    Call(&'static Function, Box<(Node, Arguments<Node>)>),
    /// What the body of a `set` or `filter` block writes.
    Capture(Block),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Variable {
    Source,
    Type,
    Id,
    Headers,
    Query,
    Body,
    ReceivedAt,
}

impl Variable {
    pub const ALL: [(&str, Self); 7] = [
        ("source", Self::Source),
        ("type", Self::Type),
        ("id", Self::Id),
        ("headers", Self::Headers),
        ("query", Self::Query),
        ("body", Self::Body),
        ("received_at", Self::ReceivedAt),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(known, _)| *known == name).map(|(_, variable)| variable)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    And,
    Or,
    Join,
    Arithmetic(Arithmetic),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}

pub type Block = Box<[Statement]>;

pub enum Statement {
    /// The template's own text, with the marks of its secrets.
    Raw(Box<str>),
    /// Writes a value as JSON.
    Write(Node),
    /// Writes a value's text into a JSON string that is open.
    WriteWithinQuotes(Node),
    /// Conditions with their blocks, and the block for when none holds.
    If(Box<[(Node, Block)]>, Block),
    For(Box<Loop>),
    /// A block whose names end with it.
    Scope(Block),
    Set(Target, Node),
    /// `{% set namespace.field = value %}`
    SetField {
        namespace: Box<str>,
        field: Box<str>,
        value: Node,
    },
    Break,
    Continue,
}

pub struct Loop {
    pub target: Target,
    pub items: Node,
    pub condition: Option<Node>,
    pub body: Block,
    /// For when there is no item.
    pub otherwise: Block,
    /// Whether the body mentions `loop`, which is made only then.
    pub counts: bool,
}

/// What a value is assigned to.
pub enum Target {
    Name(Box<str>),
    /// `a, b`
    Unpack(Box<[Target]>),
}
