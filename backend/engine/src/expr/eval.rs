//! Evaluating the tree on one event.

use std::ops::ControlFlow;

use super::{
    Subject,
    failure::{Outcome, Place, Stop, fail},
    operators,
    text::{Text, TextBuilder},
    tree::{Comparison, Kind, Loop, Node, Operator, Statement, Target, Variable},
    value::{Built, Value},
    write,
};

/// How a block ends early.
enum Jump {
    Break,
    Continue,
}

type Flow = Outcome<ControlFlow<Jump>>;

pub struct Evaluator<'a> {
    on: &'a Subject,
    /// The names that the template has set, the innermost last.
    locals: Vec<(&'a str, Value<'a>)>,
    /// Where the innermost scope begins in `locals`.
    scope_start: usize,
    /// Whether the value is for `default` or `is defined`. To them a path below a null is absent, not null.
    asks_for_absence: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(on: &'a Subject) -> Self {
        on.begin_expression();
        Self { on, locals: Vec::new(), scope_start: 0, asks_for_absence: false }
    }

    /// An operation that needs an absent field gives [`Value::Unknown`], so only a failure is an error.
    #[inline]
    pub fn value(&mut self, node: &'a Node) -> Outcome<Value<'a>> {
        self.on.budget().spend(2).map_err(|stop| stop.at(node.place))?;
        // Filters are mostly literals and paths, so those skip the general case, which is costly to enter.
        let mut value = match &node.kind {
            Kind::Number(digits) => return Ok(Value::Number(Text::Borrowed(digits))),
            Kind::Text(text) => return Ok(Value::Text(Text::Borrowed(text))),
            Kind::Variable(variable) => self.on.variable(*variable),
            Kind::Member(nodes) => self.member(nodes, node.place),
            _ => self.evaluate(node),
        };
        match &mut value {
            Ok(Value::Absent(place)) if *place == Place::default() => *place = node.place,
            Ok(_) => {}
            Err(_) => return settled(value, node.place),
        }
        value
    }

    pub fn holds(&mut self, condition: &'a Node) -> Outcome<bool> {
        self.value_for(false, condition)?.is_true(self.on.budget())
    }

    fn value_for(&mut self, asks_for_absence: bool, node: &'a Node) -> Outcome<Value<'a>> {
        let outer = std::mem::replace(&mut self.asks_for_absence, asks_for_absence);
        let value = self.value(node);
        self.asks_for_absence = outer;
        value
    }

    /// One step of the path at `place`.
    fn step(
        &mut self,
        owner: &'a Node,
        place: Place,
        look_up: impl FnOnce(&mut Self, Value<'a>) -> Outcome<Value<'a>>,
    ) -> Outcome<Value<'a>> {
        match self.value(owner)? {
            Value::Null if !self.asks_for_absence => Ok(Value::Null),
            // A message then quotes the whole path.
            Value::Absent(_) | Value::Null => Ok(Value::Absent(place)),
            owner => look_up(self, owner),
        }
    }

    fn member(&mut self, [owner, name]: &'a [Node; 2], place: Place) -> Outcome<Value<'a>> {
        self.step(owner, place, |this, owner| match &name.kind {
            Kind::Text(name) | Kind::Number(name) => owner.member(name, this.on),
            _ => owner.member(&this.value(name)?.text(this.on)?, this.on),
        })
    }

    #[inline(never)]
    fn evaluate(&mut self, node: &'a Node) -> Outcome<Value<'a>> {
        let (on, budget) = (self.on, self.on.budget());
        match &node.kind {
            Kind::Null => Ok(Value::Null),
            Kind::Bool(flag) => Ok(Value::Bool(*flag)),
            // `value` never passes these on.
            Kind::Number(_) | Kind::Text(_) | Kind::Variable(_) | Kind::Member(_) => self.value(node),
            Kind::Local(name) => self.local(name),
            Kind::Header(name) => on.header(&self.value(name)?.text(on)?),
            Kind::MemberOrDifference(owner, name) => {
                self.step(owner, node.place, |_, owner| operators::member_or_difference(&owner, name, on))
            }
            Kind::Slice(nodes) => {
                let [owner, start, stop, step] = &**nodes;
                self.value(owner)?.slice([self.bound(start)?, self.bound(stop)?, self.bound(step)?], on)
            }
            Kind::List(items) => Value::list(items.iter().map(|item| self.value(item)), budget),
            Kind::Object(fields) => {
                let field =
                    |(name, value): &'a (Node, Node)| Ok((self.value(name)?.text(on)?, self.value(value)?));
                Value::object(fields.iter().map(field), budget)
            }
            Kind::Not(operand) => match self.value(operand)? {
                unknown @ Value::Unknown(_) => Ok(unknown),
                value => Ok(Value::Bool(!value.is_true(budget)?)),
            },
            Kind::Chain(first, rest) => self.chain(first, rest),
            Kind::Compare(first, rest) => self.compare(first, rest),
            Kind::Choice(choices, otherwise) => {
                let chosen = self.first_that_holds(choices)?;
                self.value(chosen.unwrap_or(otherwise))
            }
            Kind::Call(function, nodes) => {
                let (input, arguments) = &**nodes;
                let input = self.value_for(self.asks_for_absence || function.sees_absence(), input)?;
                function.apply(input, arguments.try_map(|argument| self.value(argument))?, on)
            }
            Kind::Capture(block) => Ok(Value::Text(self.render(block)?)),
        }
    }

    fn bound(&mut self, node: &'a Node) -> Outcome<Option<i64>> {
        let value = self.value(node)?;
        (!value.is_null()).then(|| value.integer(self.on.budget())).transpose()
    }

    fn first_that_holds<T>(&mut self, choices: &'a [(Node, T)]) -> Outcome<Option<&'a T>> {
        for (condition, choice) in choices {
            if self.holds(condition)? {
                return Ok(Some(choice));
            }
        }
        Ok(None)
    }

    fn chain(&mut self, first: &'a Node, rest: &'a [(Operator, Node)]) -> Outcome<Value<'a>> {
        let mut left = self.value(first)?;
        for (operator, node) in rest {
            let result = match *operator {
                Operator::And => self.logic(left, false, node),
                Operator::Or => self.logic(left, true, node),
                Operator::Join => operators::join(&left, &self.value(node)?, self.on),
                Operator::Arithmetic(operator) => {
                    operators::compute(&left, operator, &self.value(node)?, self.on)
                }
            };
            left = settled(result, first.place.through(node.place))?;
        }
        Ok(left)
    }

    /// Three-valued `and` and `or`: a side whose truth is `decisive` decides, even if the other is unknown.
    fn logic(&mut self, left: Value<'a>, decisive: bool, right: &'a Node) -> Outcome<Value<'a>> {
        let budget = self.on.budget();
        let is_unknown = |value: &Value| matches!(value, Value::Unknown(_));
        if !is_unknown(&left) && left.is_true(budget)? == decisive {
            return Ok(left);
        }
        // After `unknown and`, the right side may count on a guard that did not hold, so it cannot fail.
        let right = match self.value(right) {
            Err(_) if is_unknown(&left) && !decisive => return Ok(left),
            right => right?,
        };
        // `unknown or ""` is how people write a fallback, so `or` gives way to anything but false.
        let is_neutral =
            if decisive { matches!(right, Value::Bool(false)) } else { right.is_true(budget)? };
        Ok(if is_unknown(&left) && is_neutral { left } else { right })
    }

    fn compare(&mut self, first: &'a Node, rest: &'a [(Comparison, Node)]) -> Outcome<Value<'a>> {
        let mut left = self.value(first)?;
        for (comparison, node) in rest {
            let right = self.value(node)?;
            if !operators::compare(&left, *comparison, &right, self.on)? {
                return Ok(Value::Bool(false));
            }
            left = right;
        }
        Ok(Value::Bool(true))
    }

    /// A name that no branch has set is absent, unless it is also one of the event's.
    fn local(&mut self, name: &str) -> Outcome<Value<'a>> {
        match (self.find(name, 0)?.cloned(), Variable::named(name)) {
            (Some(value), _) => Ok(value),
            (None, Some(variable)) => self.on.variable(variable),
            (None, None) => Ok(Value::Absent(Place::default())),
        }
    }

    fn find(&mut self, name: &str, from: usize) -> Outcome<Option<&mut Value<'a>>> {
        self.on.budget().spend(self.locals.len() / 4)?;
        Ok(self.locals.iter_mut().skip(from).rfind(|(local, _)| *local == name).map(|(_, value)| value))
    }

    fn assign(&mut self, target: &'a Target, value: Value<'a>) -> Outcome<()> {
        match target {
            Target::Name(name) => match self.find(name, self.scope_start)? {
                Some(known) => *known = value,
                None => self.locals.push((name, value)),
            },
            Target::Unpack(targets) => {
                let parts: Vec<_> = match &value {
                    // A group of `groupby` is an object that also unpacks.
                    Value::Object(object) => object.members().iter().map(|(_, part)| part.clone()).collect(),
                    _ => value.items(self.on)?.each().take(targets.len() + 1).collect::<Outcome<_>>()?,
                };
                if parts.len() != targets.len() {
                    return fail("the number of names differs from the number of values");
                }
                targets.iter().zip(parts).try_for_each(|(target, part)| self.assign(target, part))?;
            }
        }
        Ok(())
    }

    fn in_scope<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope_start, self.locals.len());
        let output = work(self);
        self.locals.truncate(std::mem::replace(&mut self.scope_start, outer));
        output
    }

    pub fn render(&mut self, block: &'a [Statement]) -> Outcome<Text<'a>> {
        let mut out = TextBuilder::new(self.on.budget())?;
        self.run(block, &mut out).map(|_| out.finish())
    }

    fn run(&mut self, block: &'a [Statement], out: &mut TextBuilder) -> Flow {
        for statement in block {
            self.on.budget().spend(2)?;
            if let jump @ ControlFlow::Break(_) = self.run_one(statement, out)? {
                return Ok(jump);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn run_one(&mut self, statement: &'a Statement, out: &mut TextBuilder) -> Flow {
        let on = self.on;
        match statement {
            Statement::Raw(text) => out.push(text)?,
            Statement::Write(node) => {
                write::json(&self.value(node)?, out, on).map_err(|it| it.at(node.place))?
            }
            Statement::WriteWithinQuotes(node) => write::within_quotes(&self.value(node)?.text(on)?, out)?,
            Statement::If(branches, otherwise) => {
                let chosen = self.first_that_holds(branches)?;
                return self.run(chosen.unwrap_or(otherwise), out);
            }
            Statement::For(each) => return self.run_loop(each, out).map_err(|it| it.at(each.items.place)),
            Statement::Scope(block) => return self.in_scope(|this| this.run(block, out)),
            Statement::Set(target, node) => {
                let value = self.value(node)?;
                self.assign(target, value).map_err(|it| it.at(node.place))?;
            }
            Statement::SetField { namespace, field, value: node } => {
                let value = self.value(node)?;
                self.set_field(namespace, field, value).map_err(|it| it.at(node.place))?;
            }
            Statement::Break => return Ok(ControlFlow::Break(Jump::Break)),
            Statement::Continue => return Ok(ControlFlow::Break(Jump::Continue)),
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The namespace is replaced by a copy with the new field, so that no value can ever hold itself.
    fn set_field(&mut self, namespace: &str, field: &'a str, value: Value<'a>) -> Outcome<()> {
        let budget = self.on.budget();
        let Some(Value::Object(old)) = self.find(namespace, 0)?.cloned() else {
            return fail("only a namespace has fields to set; make one with namespace()");
        };
        let new = Value::object(
            old.members().iter().cloned().chain([(Text::Borrowed(field), value)]).map(Ok),
            budget,
        )?;
        self.find(namespace, 0)?.into_iter().for_each(|known| *known = new.clone());
        Ok(())
    }

    fn run_loop(&mut self, each: &'a Loop, out: &mut TextBuilder) -> Flow {
        let mut items = self.value(&each.items)?.items(self.on)?;
        if let Some(condition) = &each.condition {
            let mut kept = Built::new(self.on.budget())?;
            for item in items.each() {
                let item = item?;
                if self.in_scope(|this| {
                    this.assign(&each.target, item.clone()).and_then(|()| this.holds(condition))
                })? {
                    kept.push(item)?;
                }
            }
            items = kept.finish().items(self.on)?;
        }
        if items.len() == 0 {
            return self.run(&each.otherwise, out);
        }
        for position in 0..items.len() {
            let flow = self.in_scope(|this| {
                this.assign(&each.target, items.get(position)?)?;
                if each.counts {
                    this.locals.push(("loop", loop_state(position, items.len(), this.on)?));
                }
                this.run(&each.body, out)
            });
            if let ControlFlow::Break(Jump::Break) = flow? {
                break;
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// Turns a stop for an absent field into an unknown value, and gives a failure its place.
fn settled<'a>(result: Outcome<Value<'a>>, place: Place) -> Outcome<Value<'a>> {
    match result.map_err(|stop| stop.at(place)) {
        Err(Stop::Absent(place)) => Ok(Value::Unknown(place)),
        other => other,
    }
}

/// The value of `loop`.
fn loop_state<'a>(position: usize, length: usize, on: &Subject) -> Outcome<Value<'a>> {
    let counts = [
        ("index", position + 1),
        ("index0", position),
        ("revindex", length - position),
        ("revindex0", length - position - 1),
        ("length", length),
    ];
    let counts = counts.map(|(name, count)| Ok((name, Value::of_integer(count as i64, on.budget())?)));
    let ends = [("first", position == 0), ("last", position + 1 == length)];
    let fields = ends.into_iter().map(|(name, flag)| Ok((name, Value::Bool(flag)))).chain(counts);
    Value::object(fields.map(|field| field.map(|(name, value)| (Text::Borrowed(name), value))), on.budget())
}
