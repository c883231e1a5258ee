//! Evaluates the CEL expressions by which DeviceClasses and claims select devices.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use kube_cel::KubeCelExt;
use kube_cel::cel::{Context, ExecutionError, Program, Value};
use serde::Deserialize;

/// The API server's own limit.
const MAX_EXPRESSION_BYTES: usize = 10 << 10;
/// The parser and the interpreter recurse, once for each bracket and at worst for each operator.
const MAX_BRACKET_DEPTH: usize = 16;
const MAX_OPERATORS: usize = 256;
const MAX_REMEMBERED: usize = 4096;

/// It has one of these.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Attribute {
    pub string: Option<String>,
    int: Option<i64>,
    bool: Option<bool>,
    version: Option<String>,
}

/// A device as an expression sees it.
pub(super) struct Subject(Value);

/// What each expression has given, up to a limit.
#[derive(Debug)]
pub(super) struct Memo<T>(Mutex<HashMap<String, T>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    pub fn get(&self, expression: &str, work_out: impl FnOnce() -> T) -> T {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = known.get(expression) {
            return found.clone();
        } else if known.len() == MAX_REMEMBERED {
            known.clear();
        }
        known.entry(expression.into()).or_insert(work_out()).clone()
    }
}

fn compiled(expression: &str) -> Option<Arc<Program>> {
    static PROGRAMS: LazyLock<Memo<Option<Arc<Program>>>> = LazyLock::new(Memo::default);
    let depths = expression.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"([{".contains(&byte))).saturating_sub(usize::from(b")]}".contains(&byte)));
        Some(*depth)
    });
    let is_modest = expression.len() <= MAX_EXPRESSION_BYTES
        && depths.max().unwrap_or(0) <= MAX_BRACKET_DEPTH
        && expression.bytes().filter(|byte| b"!?.+-*/%<>[".contains(byte)).count() <= MAX_OPERATORS;
    // Users write these, and the parser is known to panic on some that are malformed.
    is_modest
        .then(|| PROGRAMS.get(expression, || catch_unwind(|| Program::compile(expression).ok()).ok()?.map(Arc::new)))?
}

fn evaluate(
    context: &Context,
    expression: &str,
    (name, value): (&str, Value),
) -> Option<Result<Value, ExecutionError>> {
    let (program, mut scope) = (compiled(expression)?, context.new_inner_scope());
    scope.add_variable_from_value(name, value);
    catch_unwind(AssertUnwindSafe(|| program.execute(&scope))).ok()
}

pub(super) struct Evaluator(Context<'static>);

impl Evaluator {
    pub fn new() -> Self {
        Self(Context::default().with_all())
    }

    /// A name with no domain is in the driver's.
    pub fn subject<'a>(
        &self,
        driver: &str,
        attributes: &BTreeMap<String, Attribute>,
        capacity: impl Iterator<Item = (&'a String, String)>,
    ) -> Subject {
        let convert = |call: &str, text: &str| evaluate(&self.0, call, ("text", text.into()))?.ok();
        let value = |own: &Attribute| {
            let plain =
                own.string.as_deref().map(Value::from).or(own.int.map(Value::Int)).or(own.bool.map(Value::Bool));
            plain.or_else(|| convert("semver(text)", own.version.as_ref()?))
        };
        let by_domain = |entries: Vec<(&String, Option<Value>)>| {
            let mut domains = HashMap::from([(driver.to_owned(), HashMap::<String, Value>::new())]);
            for (name, value) in entries {
                let (domain, name) = name.split_once('/').unwrap_or((driver, name));
                domains.entry(domain.into()).or_default().extend(value.map(|value| (name.to_owned(), value)));
            }
            Value::from(domains)
        };
        Subject(Value::from(HashMap::from([
            ("driver", Value::from(driver)),
            ("attributes", by_domain(attributes.iter().map(|(name, own)| (name, value(own))).collect())),
            (
                "capacity",
                by_domain(capacity.map(|(name, amount)| (name, convert("quantity(text)", &amount))).collect()),
            ),
        ])))
    }

    /// `None` if the expression cannot be evaluated here. A device that lacks what it names does not meet it.
    pub fn meets(&self, Subject(device): &Subject, expression: &str) -> Option<bool> {
        match evaluate(&self.0, expression, ("device", device.clone()))? {
            Ok(Value::Bool(holds)) => Some(holds),
            Err(ExecutionError::NoSuchKey(_)) => Some(false),
            _ => None,
        }
    }
}
