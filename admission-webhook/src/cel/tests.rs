use serde_json::json;

use super::*;
use crate::json::NULL;

fn evaluate(source: &str, variables: &[(String, Expression)]) -> Result<bool> {
    let object = json!({"kind": "ConfigMap", "metadata": {"name": "cel", "namespace": "default"}, "data": {"a": "1", "x.y-z": "é"}});
    let inputs =
        Inputs { object: &object, old_object: &NULL, request: &NULL, params: &NULL, namespace: &NULL };
    let expression =
        Expression::compile(source, variables).unwrap_or_else(|error| panic!("{source}: {error}"));
    Scope::new(inputs, variables, &Meter::default()).evaluate(&expression)?.as_bool()
}

#[test]
fn expressions_give_what_the_apiserver_gives() {
    for case in include_str!("cases.txt").lines().filter(|line| !line.starts_with('#')) {
        let (source, expected) = case
            .split_once(" => ")
            .map_or((case, Ok(true)), |(source, error)| (source, Err(error.to_owned())));
        assert_eq!(evaluate(source, &[]).map_err(|error| error.to_string()), expected, "{source}");
    }
}

#[test]
fn the_list_functions_that_a_new_policy_cannot_use_in_1_34_work_too() {
    for source in [
        "[1, 2, 3].slice(1, 2) == [2]",
        "[[1], [2, 3]].flatten() == [1, 2, 3]",
        "[1, 2, 1].distinct() == [1, 2]",
        "[2, 1].sort() == [1, 2]",
        "['bb', 'a'].sortBy(s, size(s)) == ['a', 'bb']",
        "[1, 2].reverse() == [2, 1]",
        "lists.range(2) == [0, 1]",
    ] {
        assert_eq!(evaluate(source, &[]), Ok(true), "{source}");
    }
}

#[test]
fn what_is_lacking_is_refused_at_load() {
    for (source, cause) in [
        ("authorizer.group('').resource('pods').check('get').allowed()", "the authorizer is not supported"),
        ("false && authorizer.requestResource.check('get').allowed()", "the authorizer is not supported"),
        ("format.dns1123Label().validate('a')", "no function 'format.dns1123Label'"),
        ("'a'.startsWith()", "no function 'startsWith' with 0 arguments"),
        ("objekt.a", "undeclared reference to 'objekt'"),
        ("variables.later", "no variable 'later'"),
        ("Pod{a: 1}", "unknown type Pod"),
        ("'a'.matches('(')", "invalid regular expression"),
        ("[1].all(1, true)", "simple name"),
        ("has(object)", "takes a field"),
        ("1 +", "line 1, column 4"),
        (&format!("object{}", ".a".repeat(5000)), ""),
        (&format!("{}1{}", "(".repeat(5000), ")".repeat(5000)), ""),
    ] {
        let error = Expression::compile(source, &[]).err().unwrap_or_else(|| panic!("{source}")).to_string();
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[test]
fn endless_work_runs_out_of_budget_and_no_operator_absorbs_that() {
    // Each doubles the one before it, in text and in a tree of shared lists.
    let mut variables = Vec::new();
    for step in 0..=40 {
        for (name, source) in [("s", "variables.s# + variables.s#"), ("l", "[variables.l#, variables.l#]")] {
            let source =
                if step == 0 { "'ab'".to_owned() } else { source.replace('#', &(step - 1).to_string()) };
            variables.push((format!("{name}{step}"), Expression::compile(&source, &variables).unwrap()));
        }
    }
    for source in [
        "lists.range(9999).all(a, lists.range(9999).all(b, true)) || true",
        "lists.range(1000000000000).size() > 0",
        "variables.s40 == ''",
        "variables.s15.replace('', variables.s15) == ''",
        "variables.l40 == variables.l40",
        "variables.l40.flatten(99) == []",
        "'%s'.format([variables.l40]) == ''",
        "lists.range(9999).distinct() == []",
    ] {
        assert_eq!(evaluate(source, &variables), Err(Error::OverBudget), "{source}");
    }
}

#[test]
fn an_expression_may_see_managed_fields_unless_it_plainly_cannot() {
    for (source, expected) in [
        ("object.spec.containers.all(c, c.name != oldObject.metadata.name)", false),
        ("has(object.metadata.labels) && object.?metadata.?labels['a'].hasValue()", false),
        ("object['metadata']['name'] == request.name", false),
        ("[1].all(object, object > 0)", false),
        ("size(object.metadata.managedFields) > 0", true),
        ("has(oldObject.metadata.managedFields)", true),
        ("object.metadata['managed' + 'Fields'] != null", true),
        ("object.metadata == oldObject.metadata", true),
        ("object.metadata.all(key, key != 'a')", true),
        ("[object][0].spec != null", true),
        ("object.spec != null && object != oldObject", true),
        ("object.?metadata.orValue({}).size() > 1", true),
    ] {
        assert_eq!(Expression::compile(source, &[]).unwrap().may_see_managed_fields(), expected, "{source}");
    }
}
