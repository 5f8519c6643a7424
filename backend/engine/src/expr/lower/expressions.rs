//! Lowering expressions.

use minijinja::machinery::{
    ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind},
    parse_expr,
};
use switchboard_shared::Secret;

use super::{Lowered, Lowering, place_of, unplaced};
use crate::{
    base::suggestion,
    expr::{
        Context, Purpose, Secrets,
        failure::Place,
        library::{Arguments, Function, Role},
        number::Number,
        secrets::{self, Piece},
        tree::{Arithmetic, Comparison, Kind, Node, Operator, Variable},
    },
};

const SECRET_IN_VALUE: &str = "a value from the environment is kept secret, so a template cannot compute with it; \
    write it outside {{ }}, in a quoted text that ~ joins, or in the condition of an if";

impl<'t> Lowering<'t> {
    pub(super) fn node(&mut self, expr: &Expr<'t>) -> Lowered<Node> {
        let mut node =
            Node { kind: self.one_level_down(|this| this.kind(expr))?, place: place_of(expr.span()) };
        // The parser's spans of these do not begin at their first operand.
        let first = match &node.kind {
            Kind::Member(nodes) => nodes.first(),
            Kind::Slice(nodes) => nodes.first(),
            Kind::Chain(first, _) | Kind::Compare(first, _) | Kind::MemberOrDifference(first, _) => {
                Some(&**first)
            }
            Kind::Call(_, nodes) => Some(&nodes.0),
            _ => None,
        };
        if let Some(first) = first.filter(|first| first.place != Place::default()) {
            node.place = first.place.through(node.place);
        }
        Ok(node)
    }

    pub(super) fn condition(&mut self, expr: &Expr<'t>) -> Lowered<Node> {
        let before = std::mem::replace(&mut self.is_in_condition, self.context.purpose == Purpose::Route);
        let condition = self.node(expr);
        self.is_in_condition = before;
        condition
    }

    fn node_or_null(&mut self, expr: &Option<Expr<'t>>) -> Lowered<Node> {
        expr.as_ref().map_or(Ok(unplaced(Kind::Null)), |expr| self.node(expr))
    }

    fn list(&mut self, items: &[Expr<'t>]) -> Lowered<Kind> {
        items.iter().map(|item| self.node(item)).collect::<Lowered<_>>().map(Kind::List)
    }

    fn kind(&mut self, expr: &Expr<'t>) -> Lowered<Kind> {
        match expr {
            Expr::Var(variable) => self.variable(variable.id),
            Expr::Const(constant) => self.constant(expr, &constant.value),
            Expr::List(list) => self.list(&list.items),
            Expr::Tuple(tuple) => self.list(&tuple.items),
            Expr::Map(map) => {
                let fields = map.keys.iter().zip(&map.values);
                let fields = fields.map(|(name, value)| Ok((self.node(name)?, self.node(value)?)));
                fields.collect::<Lowered<_>>().map(Kind::Object)
            }
            Expr::GetAttr(get) if self.as_written(get.name).contains('-') => {
                let (owner, name) = (self.node(&get.expr)?, self.with_variables(self.as_written(get.name))?);
                self.check_not_withheld(&owner, &name)?;
                Ok(Kind::MemberOrDifference(owner.into(), name.into()))
            }
            Expr::GetAttr(get) => {
                let name = unplaced(Kind::Text(self.with_variables(self.as_written(get.name))?.into()));
                self.member(&get.expr, name)
            }
            Expr::GetItem(get) => {
                let name = self.node(&get.subscript_expr)?;
                self.member(&get.expr, name)
            }
            Expr::Slice(slice) => {
                let [start, stop, step] =
                    [&slice.start, &slice.stop, &slice.step].map(|it| self.node_or_null(it));
                Ok(Kind::Slice([self.node(&slice.expr)?, start?, stop?, step?].into()))
            }
            Expr::UnaryOp(unary) => Ok(match (&unary.op, self.node(&unary.expr)?) {
                (UnaryOpKind::Not, operand) => Kind::Not(operand.into()),
                (UnaryOpKind::Neg, Node { kind: Kind::Number(digits), .. })
                    if !digits.starts_with(['-', '0']) =>
                {
                    Kind::Number(format!("-{digits}").into())
                }
                (UnaryOpKind::Neg, operand) => {
                    let zero = Node { kind: Kind::Number("0".into()), place: place_of(unary.span()) };
                    Kind::Chain(zero.into(), [(Operator::Arithmetic(Arithmetic::Subtract), operand)].into())
                }
            }),
            Expr::BinOp(binary) => match sign_of(binary.op) {
                Sign::Operator(_) => self.chain(expr),
                Sign::Comparison(comparison) => self.comparison(&binary.left, comparison, &binary.right),
            },
            Expr::Compare(chain) => {
                let links = chain.ops.iter().map(|link| Ok((comparison_of(link.op), self.node(&link.expr)?)));
                let links = links.collect::<Lowered<_>>()?;
                Ok(Kind::Compare(self.node(&chain.expr)?.into(), links))
            }
            Expr::IfExpr(first) => self.choice(first),
            Expr::Filter(filter) => {
                let input = self.node_or_null(&filter.expr)?;
                if let ("attr", [CallArg::Pos(name) | CallArg::Kwarg("name", name)]) =
                    (filter.name, &filter.args[..])
                    && matches!(input.kind, Kind::Variable(Variable::Headers | Variable::Query))
                {
                    let name = self.node(name)?;
                    return self.member_of(input, name);
                }
                self.call(Role::Filter, filter.name, input, &filter.args)
            }
            Expr::Test(test) => {
                let input = self.node(&test.expr)?;
                self.call(Role::Test, test.name, input, &test.args)
            }
            Expr::Call(call) => self.function(call),
        }
    }

    fn variable(&mut self, name: &'t str) -> Lowered<Kind> {
        if let [_, Piece::Variable { value, .. }, Piece::Plain("")] =
            secrets::pieces(self.as_written(name), self.context.secrets)[..]
        {
            return self.secret_expression(value);
        }
        if self.locals.contains(&name) {
            self.mentions_loop |= name == "loop";
            return Ok(Kind::Local(name.into()));
        }
        let hint = match (Variable::named(name), self.context.purpose) {
            (Some(Variable::ReceivedAt), purpose) if purpose != Purpose::Route => {
                return Err(
                    "received_at differs for each repeat of an event; use a time from the body".into()
                );
            }
            (Some(Variable::Id), Purpose::Id | Purpose::Type) | (Some(Variable::Type), Purpose::Type) => {
                return Err(format!("{name} is not known yet at this point; did you mean body.{name}?"));
            }
            (Some(variable), _) => return Ok(Kind::Variable(variable)),
            (None, _) => match name {
                "secrets" => "; in a template a secret must stand alone, as {{ secrets.name }}".to_owned(),
                "null" | "nil" => "; write none".to_owned(),
                "now" => "; write received_at".to_owned(),
                _ => suggestion(name, Variable::ALL.map(|(name, _)| name)),
            },
        };
        Err(format!("there is no variable {}{}", self.as_written(name), hint.trim_end_matches('.')))
    }

    /// A `${NAME}` without quotes stands for the expression that its value is, mostly a number or a list.
    fn secret_expression(&self, value: &Secret) -> Lowered<Kind> {
        if !self.is_in_condition {
            return Err(SECRET_IN_VALUE.into());
        }
        let unusable = |_| "a value from the environment is no expression; put quotes around its ${NAME}";
        let context = Context { secrets: &Secrets::new(), ..self.context };
        Ok(super::expression(value.expose(), context).map_err(unusable)?.kind)
    }

    fn with_variables(&self, text: &str) -> Lowered<String> {
        let fill = |piece| match piece {
            Piece::Plain(text) => Ok(text),
            Piece::Variable { value, .. } if self.is_in_condition => Ok(value.expose()),
            Piece::Variable { .. } => Err(SECRET_IN_VALUE.to_owned()),
        };
        secrets::pieces(text, self.context.secrets).into_iter().map(fill).collect()
    }

    /// The text of a quoted constant as its author wrote it, with any `${NAME}` in it.
    pub(super) fn quoted_text(&self, expr: &Expr<'t>) -> Option<String> {
        let text_of = |expr: &Expr| match expr {
            Expr::Const(constant) => constant.value.as_str().map(str::to_owned),
            _ => None,
        };
        let (parsed, written) = (text_of(expr)?, place_of(expr.span()).text_in(self.source));
        if written.contains("${") { text_of(&parse_expr(written).ok()?) } else { Some(parsed) }
    }

    fn constant(&self, expr: &Expr<'t>, value: &minijinja::Value) -> Lowered<Kind> {
        if let Some(text) = self.quoted_text(expr) {
            return Ok(Kind::Text(self.with_variables(&text)?.into()));
        }
        // The parser has made a float of a fraction, which loses digits.
        let written = place_of(expr.span()).text_in(self.source).replace('_', "");
        let is_json = serde_json::from_str::<serde_json::Number>(&written).is_ok();
        Ok(match value.kind() {
            minijinja::value::ValueKind::Bool => Kind::Bool(value.is_true()),
            minijinja::value::ValueKind::Number if is_json => Kind::Number(written.into()),
            minijinja::value::ValueKind::Number => Kind::Number(value.to_string().into()),
            _ => Kind::Null,
        })
    }

    fn member(&mut self, owner: &Expr<'t>, name: Node) -> Lowered<Kind> {
        let owner = self.node(owner)?;
        self.member_of(owner, name)
    }

    fn check_not_withheld(&self, owner: &Node, name: &str) -> Lowered<()> {
        let lower_case = name.to_ascii_lowercase();
        let what = match owner.kind {
            Kind::Variable(Variable::Headers) if (self.context.withholds_header)(&lower_case) => "header",
            Kind::Variable(Variable::Query) if (self.context.withholds_parameter)(&lower_case) => {
                "query parameter"
            }
            _ => return Ok(()),
        };
        Err(format!(
            "the {what} {name} is withheld, because it can hold a credential or tells only of the \
             connection; it is never stored, so use another"
        ))
    }

    fn member_of(&self, owner: Node, name: Node) -> Lowered<Kind> {
        if let Kind::Text(name) = &name.kind {
            self.check_not_withheld(&owner, name)?;
        }
        Ok(match owner.kind {
            Kind::Variable(Variable::Headers) => Kind::Header(name.into()),
            _ => Kind::Member([owner, name].into()),
        })
    }

    fn comparison(&mut self, left: &Expr<'t>, comparison: Comparison, right: &Expr<'t>) -> Lowered<Kind> {
        let (left, right) = (self.node(left)?, self.node(right)?);
        if comparison == Comparison::In && matches!(right.kind, Kind::Variable(Variable::Headers)) {
            let header = unplaced(self.member_of(right, left)?);
            return self.call(Role::Test, "defined", header, &[]);
        }
        if let (Comparison::In | Comparison::NotIn, Kind::Text(name)) = (comparison, &left.kind) {
            self.check_not_withheld(&right, name)?;
        }
        Ok(Kind::Compare(left.into(), [(comparison, right)].into()))
    }

    fn chain(&mut self, mut first: &Expr<'t>) -> Lowered<Kind> {
        let mut links = Vec::new();
        while let Expr::BinOp(binary) = first
            && let Sign::Operator(operator) = sign_of(binary.op)
        {
            links.push((operator, &binary.right));
            first = &binary.left;
        }
        let first = self.node(first)?;
        let (mut rest, mut left_is_words) = (Vec::new(), is_words(&first));
        for (operator, operand) in links.into_iter().rev() {
            let operand = self.node(operand)?;
            // Beside words that the author wrote, + can only be meant to join.
            let joins =
                operator == Operator::Arithmetic(Arithmetic::Add) && (left_is_words || is_words(&operand));
            let operator = if joins { Operator::Join } else { operator };
            left_is_words = operator == Operator::Join;
            rest.push((operator, operand));
        }
        Ok(Kind::Chain(first.into(), rest.into()))
    }

    fn choice(&mut self, mut choice: &ast::IfExpr<'t>) -> Lowered<Kind> {
        let mut choices = Vec::new();
        loop {
            choices.push((self.condition(&choice.test_expr)?, self.node(&choice.true_expr)?));
            match &choice.false_expr {
                Some(Expr::IfExpr(next)) => choice = next,
                otherwise => return Ok(Kind::Choice(choices.into(), self.node_or_null(otherwise)?.into())),
            }
        }
    }

    fn arguments(&mut self, given: &[CallArg<'t>]) -> Lowered<Vec<(Option<&'t str>, Node)>> {
        let lower = |argument: &CallArg<'t>| match argument {
            CallArg::Pos(value) => Ok((None, self.node(value)?)),
            CallArg::Kwarg(name, value) => Ok((Some(*name), self.node(value)?)),
            _ => Err("arguments cannot be spread with * or **; write each of them".to_owned()),
        };
        given.iter().map(lower).collect()
    }

    pub(super) fn call(
        &mut self,
        role: Role,
        name: &str,
        input: Node,
        given: &[CallArg<'t>],
    ) -> Lowered<Kind> {
        let function = Function::named(role, name)?;
        let mut given = self.arguments(given)?;
        // A time keeps only its zone's offset, and %Z needs the zone itself.
        if name == "format_time" && given.len() < 2 && given.iter().all(|(name, _)| *name != Some("zone")) {
            given.extend(zone_given_to(&input).map(|zone| (Some("zone"), zone)));
        }
        let arguments = Arguments::bind(function, given)?;
        function.try_out(&arguments)?;
        Ok(Kind::Call(function, (input, arguments).into()))
    }

    fn function(&mut self, call: &ast::Call<'t>) -> Lowered<Kind> {
        match call.identify_call() {
            ast::CallType::Function("dict" | "namespace") => {
                let field = |(name, value): (Option<&str>, Node)| match name {
                    Some(name) => Ok((unplaced(Kind::Text(name.into())), value)),
                    None => Err("each field needs a name; write name=value".to_owned()),
                };
                self.arguments(&call.args)?.into_iter().map(field).collect::<Lowered<_>>().map(Kind::Object)
            }
            ast::CallType::Function(name @ "range") => {
                self.call(Role::Function, name, unplaced(Kind::Null), &call.args)
            }
            ast::CallType::Function(name) => {
                Err(format!("there is no function {name}(); write a filter, as in body.total | float"))
            }
            ast::CallType::Method(owner @ Expr::Var(variable), "cycle") if variable.id == "loop" => {
                let values: Box<[_]> =
                    self.arguments(&call.args)?.into_iter().map(|(_, value)| value).collect();
                let count = unplaced(Kind::Number(values.len().to_string().into()));
                let round = unplaced(self.member(owner, unplaced(Kind::Text("index0".into())))?);
                let position =
                    Kind::Chain(round.into(), [(Operator::Arithmetic(Arithmetic::Remainder), count)].into());
                Ok(Kind::Member([unplaced(Kind::List(values)), unplaced(position)].into()))
            }
            ast::CallType::Method(_, name) => Err(format!(
                r#"values have no methods such as {name}(); write a filter or test, as in type is startingwith("x")"#
            )),
            ast::CallType::Object(_) => Err("a value cannot be called".into()),
        }
    }
}

/// The zone of `value | time("Europe/Berlin")`.
fn zone_given_to(node: &Node) -> Option<Node> {
    let Kind::Call(function, nodes) = &node.kind else { return None };
    match &nodes.1.all().next()?.kind {
        Kind::Text(zone) if function.name() == "time" => Some(unplaced(Kind::Text(zone.clone()))),
        _ => None,
    }
}

/// Whether a node gives text that its author does not mean as a number.
fn is_words(node: &Node) -> bool {
    match &node.kind {
        Kind::Text(text) => Number::spelled_by(text).is_none(),
        Kind::Chain(_, rest) => rest.last().is_some_and(|(operator, _)| *operator == Operator::Join),
        Kind::Call(function, _) => function.name() == "string",
        _ => false,
    }
}

enum Sign {
    Operator(Operator),
    Comparison(Comparison),
}

fn sign_of(kind: BinOpKind) -> Sign {
    let arithmetic = |operator| Sign::Operator(Operator::Arithmetic(operator));
    match kind {
        BinOpKind::Eq => Sign::Comparison(Comparison::Equal),
        BinOpKind::Ne => Sign::Comparison(Comparison::NotEqual),
        BinOpKind::Lt => Sign::Comparison(Comparison::Less),
        BinOpKind::Lte => Sign::Comparison(Comparison::LessOrEqual),
        BinOpKind::Gt => Sign::Comparison(Comparison::Greater),
        BinOpKind::Gte => Sign::Comparison(Comparison::GreaterOrEqual),
        BinOpKind::In => Sign::Comparison(Comparison::In),
        BinOpKind::ScAnd => Sign::Operator(Operator::And),
        BinOpKind::ScOr => Sign::Operator(Operator::Or),
        BinOpKind::Concat => Sign::Operator(Operator::Join),
        BinOpKind::Add => arithmetic(Arithmetic::Add),
        BinOpKind::Sub => arithmetic(Arithmetic::Subtract),
        BinOpKind::Mul => arithmetic(Arithmetic::Multiply),
        BinOpKind::Div => arithmetic(Arithmetic::Divide),
        BinOpKind::FloorDiv => arithmetic(Arithmetic::FloorDivide),
        BinOpKind::Rem => arithmetic(Arithmetic::Remainder),
        BinOpKind::Pow => arithmetic(Arithmetic::Power),
    }
}

fn comparison_of(kind: CompareOpKind) -> Comparison {
    match kind {
        CompareOpKind::Eq => Comparison::Equal,
        CompareOpKind::Ne => Comparison::NotEqual,
        CompareOpKind::Lt => Comparison::Less,
        CompareOpKind::Lte => Comparison::LessOrEqual,
        CompareOpKind::Gt => Comparison::Greater,
        CompareOpKind::Gte => Comparison::GreaterOrEqual,
        CompareOpKind::In => Comparison::In,
        CompareOpKind::NotIn => Comparison::NotIn,
    }
}
