//! Lowering a template's statements, and following the shape of the JSON that it writes.

use minijinja::machinery::ast::{self, BinOpKind, Expr, Stmt};

use super::{Lowered, Lowering, unplaced};
use crate::{
    base::suggestion,
    expr::{
        Secrets,
        library::Role,
        secrets::{self, Piece},
        tree::{Block, Kind, Loop, Node, Statement, Target},
    },
};

/// What is known of a template's output without an event.
#[derive(Default)]
pub struct Output {
    /// What it makes when every value is "".
    sample: String,
    /// With branches or loops, the sample says nothing.
    has_branches: bool,
    is_within_quotes: bool,
    is_escaped: bool,
    /// Whether it goes to a `set` or `filter` block instead.
    is_captured: bool,
}

impl Output {
    fn follow(&mut self, text: &str) {
        for character in text.chars() {
            self.is_within_quotes ^= character == '"' && !self.is_escaped;
            self.is_escaped = character == '\\' && !self.is_escaped;
        }
        self.sample.push_str(text);
    }

    /// A value brings its own quotes, so inside a string it would end that string.
    fn expect_value(&self) -> Lowered<()> {
        if self.is_within_quotes && !self.is_captured {
            return Err(r#"{{ }} stands inside quotes, but values bring their own; write {{ "Order " ~ body.name }} without quotes around it"#.into());
        }
        Ok(())
    }

    fn expect_secret(&self) -> Lowered<()> {
        if self.is_captured { Err("a secret cannot stand in a set or filter block".into()) } else { Ok(()) }
    }

    pub fn check(&self, secrets: &Secrets) -> Lowered<()> {
        if self.has_branches { Ok(()) } else { secrets::check_output(&self.sample, secrets) }
    }
}

impl<'t> Lowering<'t> {
    pub(super) fn block(&mut self, statements: &[Stmt<'t>]) -> Lowered<Block> {
        let mut block = Vec::new();
        for statement in statements {
            self.one_level_down(|this| this.statement(statement, &mut block))?;
        }
        Ok(block.into())
    }

    fn statement(&mut self, statement: &Stmt<'t>, block: &mut Vec<Statement>) -> Lowered<()> {
        let lowered = match statement {
            Stmt::Template(template) => Statement::Scope(self.block(&template.children)?),
            Stmt::EmitRaw(raw) => return self.text(self.as_written(raw.raw), str::to_owned, block),
            Stmt::EmitExpr(emit) => return self.write(&emit.expr, block),
            Stmt::IfCond(branch) => self.branches(branch)?,
            Stmt::ForLoop(each) => self.each(each)?,
            Stmt::WithBlock(with) => self.scoped(|this| {
                let sets = with.assignments.iter().map(|(target, value)| this.set_to(target, value));
                let mut block = sets.collect::<Lowered<Vec<_>>>()?;
                block.extend(this.block(&with.body)?);
                Ok(Statement::Scope(block.into()))
            })?,
            Stmt::Set(set) => self.set_to(&set.target, &set.expr)?,
            Stmt::SetBlock(set) => {
                let value = self.capture(&set.body, set.filter.as_ref())?;
                self.set(&set.target, value)?
            }
            Stmt::FilterBlock(filter) => {
                self.output.expect_value()?;
                let value = self.capture(&filter.body, Some(&filter.filter))?;
                self.output.follow(r#""""#);
                Statement::Write(value)
            }
            Stmt::Break(_) => Statement::Break,
            Stmt::Continue(_) => Statement::Continue,
            Stmt::AutoEscape(_) | Stmt::Do(_) => {
                return Err("templates have no autoescape and no do; remove it".into());
            }
        };
        block.push(lowered);
        Ok(())
    }

    /// The author's own text, with a mark for each `${NAME}` in it.
    fn text(&mut self, text: &str, escape: fn(&str) -> String, block: &mut Vec<Statement>) -> Lowered<()> {
        for piece in secrets::pieces(text, self.context.secrets) {
            let raw = match piece {
                Piece::Plain(plain) => escape(plain),
                Piece::Variable { written, value, .. } if value.expose().contains("{{") => {
                    return Err(format!(
                        "{written} holds {{{{ }}}}, which would be sent as those letters; write that part in the file"
                    ));
                }
                Piece::Variable { name, .. } => {
                    self.output.expect_secret()?;
                    secrets::mark_variable(name, self.output.is_within_quotes)
                }
            };
            self.raw(raw, block);
        }
        Ok(())
    }

    fn raw(&mut self, text: String, block: &mut Vec<Statement>) {
        self.output.follow(&text);
        block.extend((!text.is_empty()).then(|| Statement::Raw(text.into())));
    }

    fn write(&mut self, expr: &Expr<'t>, block: &mut Vec<Statement>) -> Lowered<()> {
        self.output.expect_value()?;
        if let Expr::GetAttr(get) = expr
            && matches!(&get.expr, Expr::Var(owner) if owner.id == "secrets")
        {
            let known = self.context.secrets;
            if !known.contains_key(get.name) {
                let hint = suggestion(get.name, known.keys().map(|name| &**name));
                return Err(format!("[secrets] has no {}{}", get.name, hint.trim_end_matches('.')));
            }
            self.output.expect_secret()?;
            self.raw(secrets::mark(get.name), block);
            return Ok(());
        }
        let parts = joined_parts(expr);
        let has_variable = |text: String| secrets::pieces(&text, self.context.secrets).len() > 1;
        if !parts.iter().any(|part| self.quoted_text(part).is_some_and(has_variable)) {
            block.push(Statement::Write(self.node(expr)?));
            self.output.follow(r#""""#);
            return Ok(());
        }
        // The string is written part by part, so that a mark can stand in it.
        self.raw("\"".into(), block);
        for part in parts {
            match self.quoted_text(part) {
                Some(text) => self.text(&text, escaped, block)?,
                None => block.push(Statement::WriteWithinQuotes(self.node(part)?)),
            }
        }
        self.raw("\"".into(), block);
        Ok(())
    }

    fn branches(&mut self, mut branch: &ast::IfCond<'t>) -> Lowered<Statement> {
        self.output.has_branches = true;
        let mut branches = Vec::new();
        loop {
            branches.push((self.condition(&branch.expr)?, self.block(&branch.true_body)?));
            match branch.false_body.as_slice() {
                [Stmt::IfCond(next)] => branch = next,
                otherwise => return Ok(Statement::If(branches.into(), self.block(otherwise)?)),
            }
        }
    }

    fn each(&mut self, each: &ast::ForLoop<'t>) -> Lowered<Statement> {
        if each.recursive {
            return Err("a loop cannot be recursive; write a loop for each level".into());
        }
        self.output.has_branches = true;
        let items = self.node(&each.iter)?;
        let (target, condition, body, counts) = self.scoped(|this| {
            let target = this.target(&each.target)?;
            let condition =
                each.filter_expr.as_ref().map(|condition| this.condition(condition)).transpose()?;
            this.locals.push("loop");
            let outer = std::mem::take(&mut this.mentions_loop);
            let body = this.block(&each.body)?;
            Ok((target, condition, body, std::mem::replace(&mut this.mentions_loop, outer)))
        })?;
        let otherwise = self.block(&each.else_body)?;
        Ok(Statement::For(Loop { target, items, condition, body, otherwise, counts }.into()))
    }

    fn scoped<T>(&mut self, lower: impl FnOnce(&mut Self) -> Lowered<T>) -> Lowered<T> {
        let outer = self.locals.len();
        let lowered = lower(self);
        self.locals.truncate(outer);
        lowered
    }

    fn target(&mut self, target: &Expr<'t>) -> Lowered<Target> {
        let parts = match target {
            Expr::Var(variable) => {
                self.locals.push(variable.id);
                return Ok(Target::Name(variable.id.into()));
            }
            Expr::List(list) => &list.items,
            Expr::Tuple(tuple) => &tuple.items,
            _ => return Err("only a name, or one field of a namespace, can be set".into()),
        };
        parts.iter().map(|part| self.target(part)).collect::<Lowered<_>>().map(Target::Unpack)
    }

    fn set_to(&mut self, target: &Expr<'t>, value: &Expr<'t>) -> Lowered<Statement> {
        match (target, value) {
            (Expr::Var(name), Expr::Call(call))
                if matches!(call.identify_call(), ast::CallType::Function("namespace")) =>
            {
                self.namespaces.push(name.id);
            }
            (Expr::GetAttr(_), Expr::Var(name)) if self.namespaces.contains(&name.id) => {
                return Err(format!("a namespace cannot hold a namespace; use a field of {}", name.id));
            }
            _ => {}
        }
        let value = self.node(value)?;
        self.set(target, value)
    }

    fn set(&mut self, target: &Expr<'t>, value: Node) -> Lowered<Statement> {
        if let Expr::GetAttr(get) = target
            && let Kind::Local(namespace) = self.node(&get.expr)?.kind
        {
            return Ok(Statement::SetField { namespace, field: get.name.into(), value });
        }
        Ok(Statement::Set(self.target(target)?, value))
    }

    /// What `body` writes, after the filters of its block.
    fn capture(&mut self, body: &[Stmt<'t>], filters: Option<&Expr<'t>>) -> Lowered<Node> {
        let outer = std::mem::replace(&mut self.output, Output { is_captured: true, ..Output::default() });
        let captured = self.block(body);
        self.output = outer;
        let mut chain = Vec::new();
        let mut next = filters;
        while let Some(Expr::Filter(filter)) = next {
            chain.push(filter);
            next = filter.expr.as_ref();
        }
        if self.depth + chain.len() > super::DEEPEST {
            return Err(crate::expr::syntax::too_deep());
        }
        chain.into_iter().rev().try_fold(unplaced(Kind::Capture(captured?)), |input, filter| {
            self.call(Role::Filter, filter.name, input, &filter.args).map(unplaced)
        })
    }
}

/// The operands of `a ~ b ~ c`, or else the expression alone.
fn joined_parts<'e, 't>(mut expr: &'e Expr<'t>) -> Vec<&'e Expr<'t>> {
    let mut parts = Vec::new();
    while let Expr::BinOp(binary) = expr
        && matches!(binary.op, BinOpKind::Concat)
    {
        parts.push(&binary.right);
        expr = &binary.left;
    }
    parts.push(expr);
    parts.reverse();
    parts
}

fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
}
