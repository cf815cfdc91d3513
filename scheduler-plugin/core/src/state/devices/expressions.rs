//! Device selectors, each compiled once.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use podpath_cel::{Environment, Expression, Input, Type};

use crate::model::Text;

const LONGEST_ERROR: usize = 200;

/// Compiled selectors, by their source.
#[derive(Default)]
pub(crate) struct Expressions(Mutex<HashMap<Text, Result<Arc<Expression>, Text>>>);

impl Expressions {
    pub(crate) fn compile(&self, source: &Text) -> Result<Arc<Expression>, Text> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(source.clone()).or_insert_with(|| compile(source)).clone()
    }
}

fn compile(source: &str) -> Result<Arc<Expression>, Text> {
    let by_domain = |value| Type::map(Type::String, Type::map(Type::String, value));
    let fields = [
        ("driver", Type::String),
        ("allowMultipleAllocations", Type::Bool),
        ("attributes", by_domain(Type::Dyn)),
        ("capacity", by_domain(Type::QUANTITY)),
    ];
    let inputs =
        [Input { name: "device", position: 0, of: Type::with_fields("kubernetes.DRADevice", fields) }];
    let environment = Environment { inputs: &inputs, has_bind: true, ..Environment::default() };
    environment.compile(source).map(Arc::new).map_err(|error| one_line(&format!("{error:#}")))
}

/// An error may quote a selector or an attribute, and goes into a pod's status.
pub(crate) fn one_line(error: &str) -> Text {
    let letters = error.chars().map(|letter| if letter.is_control() { ' ' } else { letter });
    letters.take(LONGEST_ERROR).collect::<String>().as_str().into()
}
