//! Evaluates validating policies.

use std::collections::BTreeMap;

use podpath_admission::review::Reason;
use podpath_cel::{Error, Scope, Val};
use serde_json::{Value, json};

use super::case::Case;
use super::invoke::{BUDGET, Failure, Invocation, OUT_OF_BUDGET, matching};
use super::spec::Action;
use super::{Binding, Validation};
use crate::verdict::{Finding, Verdict};

const KIND: &str = "ValidatingAdmissionPolicy";
const MAX_MESSAGE_BYTES: usize = 5 << 10;
const MAX_ANNOTATION_BYTES: usize = 10 << 10;

struct Report<'a> {
    verdict: &'a mut Verdict,
    audited: Vec<Value>,
    annotations: BTreeMap<String, String>,
}

pub(crate) fn validate(case: &Case, verdict: &mut Verdict) {
    let mut report = Report { verdict, audited: Vec::new(), annotations: BTreeMap::new() };
    let namespace = case.request.namespace();
    for binding in matching(case, false) {
        report.verdict.matched_a_policy = true;
        match binding.params(namespace) {
            Ok(all) => {
                for params in all {
                    evaluate(&Invocation { case, binding, params }, &mut report);
                }
            }
            Err(_) if binding.policy.ignores_errors => {}
            Err(cause) => report.deny(binding, Reason::Invalid, cause),
        }
    }
    if !report.audited.is_empty() {
        report.verdict.audit_annotations.insert("validation_failure", json!(report.audited).to_string());
    }
    if !report.annotations.is_empty() {
        report.verdict.audit_annotations.insert("annotations", json!(report.annotations).to_string());
    }
}

fn evaluate(invocation: &Invocation, report: &mut Report) {
    let Invocation { case, binding, .. } = invocation;
    let object = &case.request.object;
    case.meter.begin_policy();
    match invocation.conditions_hold(object) {
        Ok(true) => {}
        Ok(false) => return,
        Err(failure) => return report.fail(binding, 0, failure),
    }
    let inputs = invocation.inputs(object, case.namespace);
    let mut scope = invocation.scope(&inputs);
    let mut unmet = Vec::new();
    for (index, validation) in binding.policy.validations.iter().enumerate() {
        match scope.evaluate(&validation.expression) {
            // The apiserver then forgets what it had found.
            _ if scope.total_cost() > BUDGET => {
                return report.fail(binding, 0, Failure::Error(OUT_OF_BUDGET.to_owned()));
            }
            Ok(Val::Bool(true)) => {}
            outcome => unmet.push((index, validation, outcome.err())),
        }
    }
    for (index, validation, error) in unmet {
        match error {
            None => report.act(binding, index, validation.reason, &message(validation, &mut scope)),
            Some(cause) => report.fail(binding, index, Failure::of(&validation.expression, &cause)),
        }
    }
    annotate(binding, &mut scope, report);
}

fn annotate<'a>(binding: &'a Binding, scope: &mut Scope<'a>, report: &mut Report) {
    let policy = &binding.policy;
    for (key, expression) in &policy.audit_annotations {
        match scope.evaluate(expression) {
            Ok(Val::Str(value)) => report.annotate(format!("{}/{key}", policy.name), value.trim()),
            Ok(Val::Null) => {}
            other => match Failure::of(expression, &other.err().unwrap_or(Error::NoOverload)) {
                Failure::Unanswered => report.not_judged(binding),
                _ if policy.ignores_errors => {}
                Failure::Error(cause) | Failure::Undecodable(cause) => {
                    report.deny(binding, Reason::Invalid, &cause)
                }
            },
        }
    }
}

/// A message expression that fails, or gives no single line, yields to the fixed message.
fn message<'a>(validation: &'a Validation, scope: &mut Scope<'a>) -> String {
    let value = validation.message_expression.as_ref().and_then(|expression| scope.evaluate(expression).ok());
    let computed = value.as_ref().and_then(|value| value.as_str().ok()).map(str::trim);
    let usable =
        computed.filter(|line| (1..=MAX_MESSAGE_BYTES).contains(&line.len()) && !line.contains('\n'));
    usable.unwrap_or(&validation.message).to_owned()
}

impl Report<'_> {
    fn act(&mut self, binding: &Binding, index: usize, reason: Reason, message: &str) {
        let policy = &binding.policy.name;
        let name = &binding.name;
        for action in &binding.actions {
            match action {
                Action::Deny => self.deny(binding, reason, message),
                Action::Warn => self.verdict.warnings.push(Finding::new(
                    format!("{KIND}/{policy}"),
                    format!("Validation failed for {KIND} '{policy}' with binding '{name}': {message}"),
                )),
                Action::Audit => self.audited.push(json!({
                    "message": message,
                    "policy": policy,
                    "binding": name,
                    "expressionIndex": index,
                    "validationActions": binding.actions,
                })),
            }
        }
    }

    fn fail(&mut self, binding: &Binding, index: usize, failure: Failure) {
        match failure {
            Failure::Unanswered => self.not_judged(binding),
            _ if binding.policy.ignores_errors => {}
            Failure::Error(cause) | Failure::Undecodable(cause) => {
                self.act(binding, index, Reason::Invalid, &cause)
            }
        }
    }

    fn not_judged(&mut self, binding: &Binding) {
        self.verdict.unjudged.push(binding.not_judged(KIND));
    }

    fn deny(&mut self, binding: &Binding, reason: Reason, message: &str) {
        let policy = &binding.policy.name;
        let name = &binding.name;
        let message = format!("{KIND} '{policy}' with binding '{name}' denied request: {message}");
        self.verdict.denials.push((reason, Finding::new(format!("{KIND}/{policy}"), message)));
    }

    fn annotate(&mut self, key: String, value: &str) {
        let value = &value[..value.floor_char_boundary(MAX_ANNOTATION_BYTES)];
        match self.annotations.get_mut(&key) {
            _ if value.is_empty() => {}
            Some(known) if known != value => known.extend([", ", value]),
            _ => drop(self.annotations.insert(key, value.to_owned())),
        }
    }
}
