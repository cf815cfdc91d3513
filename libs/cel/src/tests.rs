use serde_json::json;

use super::*;

fn inputs() -> [Input; 2] {
    [
        Input { name: "object", position: 0, of: Type::Dyn },
        Input { name: "authorizer", position: 1, of: Type::AUTHORIZER },
    ]
}

fn compile(source: &str, variables: &[Variable]) -> anyhow::Result<Expression> {
    Environment { inputs: &inputs(), variables: Some(variables), has_patches: false, has_bind: true }
        .compile(source)
}

fn evaluate(source: &str, variables: &[Variable], meter: &Meter) -> Result<bool> {
    let metadata = json!({"name": "cel", "namespace": "default"});
    let object = json!({"kind": "ConfigMap", "metadata": metadata, "data": {"a": "1", "x.y-z": "é"}});
    let expression = compile(source, variables).unwrap_or_else(|error| panic!("{source}: {error}"));
    let inputs = [Val::from(&object), Val::authorizer()];
    Scope::new(&inputs, variables, meter).evaluate(&expression)?.as_bool()
}

/// `first`, and then `count` more, each of which has the one before it in place of `#`.
fn chain(
    variables: &mut Vec<Variable>,
    name: &str,
    first: &str,
    next: &str,
    count: usize,
) -> anyhow::Result<()> {
    for step in 0..=count {
        let before = format!("variables.{name}{}", step.saturating_sub(1));
        let source = if step == 0 { first.to_owned() } else { next.replace('#', &before) };
        variables.push(Variable { name: format!("{name}{step}"), expression: compile(&source, variables)? });
    }
    Ok(())
}

#[test]
fn expressions_give_what_the_apiserver_gives() {
    for case in include_str!("cases.txt").lines().filter(|line| !line.starts_with('#')) {
        let (source, expected) = match case.split_once(" => ") {
            Some((source, error)) => (source, Err(error.to_owned())),
            None => (case, Ok(true)),
        };
        let source = source.replace("oldObject", "dyn(null)");
        assert_eq!(
            evaluate(&source, &[], &Meter::default()).map_err(|error| error.to_string()),
            expected,
            "{source}"
        );
    }
}

/// A 1.34 apiserver takes none of these in a new policy, so they are held to the libraries' documentation.
#[test]
fn the_newest_functions_work_too() {
    for source in [
        "[1, 2, 3].slice(1, 2) == [2] && [1].slice(1, 1) == []",
        "[[1], [2, 3]].flatten() == [1, 2, 3] && [[[1]]].flatten(2) == [1] && [[[1]]].flatten() == [[1]]",
        "[1, 2, 1].distinct() == [1, 2] && ['b', 'a', 'b'].distinct() == ['b', 'a']",
        "[dyn(1), dyn(1.0), dyn('1')].distinct().size() == 2",
        "[2, 1].sort() == [1, 2] && ['bb', 'a'].sortBy(s, size(s)) == ['a', 'bb']",
        "[1, 2].reverse() == [2, 1] && lists.range(2) == [0, 1]",
        "[1, 2].includes(2) && ![1, 2].includes(3) && 'a'.includes('a') && !'ab'.includes('a')",
        "cel.bind(a, 2, cel.bind(b, a * a, a + b)) == 6 && cel.bind(unused, object.nothing, true)",
        "object.data.`x.y-z` == 'é'",
    ] {
        assert_eq!(evaluate(source, &[], &Meter::default()), Ok(true), "{source}");
    }
    for source in
        ["[1].slice(0, 2) == []", "[dyn(1), dyn('a')].sort() == []", "cel.bind(a, object.nothing, a)"]
    {
        assert!(evaluate(source, &[], &Meter::default()).is_err(), "{source}");
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let doubling = format!("[1]{}", ".map(x, {x: x})".repeat(100));
    for (source, cause) in [
        ("'a'.startsWith()", "no matching overload for 'startsWith' applied to 'string.()'"),
        ("1 + 'a'", "no matching overload for '_+_' applied to '(int, string)'"),
        ("[1, 'a']", "expected type 'int' but found 'string'"),
        ("'%d'.format(['a'])", "cannot be used on string"),
        ("objekt.a", "undeclared reference to 'objekt'"),
        ("variables.later", "no variable 'later'"),
        ("Pod{a: 1}", "undeclared reference to 'Pod'"),
        ("'a'.matches('(')", "missing closing )"),
        ("duration('1d')", "invalid duration argument"),
        ("[1].all(1, true)", "simple name"),
        ("has(object)", "takes a field"),
        ("1 +", "line 1, column 4"),
        (&doubling, "too complex"),
        (&format!("object{}", ".a".repeat(5000)), "nested more than"),
        (&format!("{}1{}", "(".repeat(5000), ")".repeat(5000)), "nested more than"),
        (&format!("'a'.matches('{}')", "(".repeat(5000)), "nests too deeply"),
    ] {
        let error = compile(source, &[]).err().unwrap_or_else(|| panic!("{source}")).to_string();
        assert!(error.contains(cause), "{source:.100}: {error}");
    }
}

#[test]
fn runaway_work_is_stopped_and_no_operator_absorbs_that() {
    let mut variables = Vec::new();
    chain(&mut variables, "text", "'ab'", "# + #", 40).unwrap();
    chain(&mut variables, "tree", "dyn(1)", "dyn([#, #])", 40).unwrap();
    chain(&mut variables, "list", "['a']", "# + #", 30).unwrap();
    for source in [
        "lists.range(9999).all(a, lists.range(9999).all(b, true)) || true",
        "lists.range(1000000000000).size() > 0",
        "variables.text40 == ''",
        "variables.text15.replace('', variables.text15) == ''",
        "variables.tree40 == variables.tree40",
        "variables.tree40.flatten(99) == []",
        "'%s'.format([variables.tree40]) == ''",
        "lists.range(9999).distinct() == []",
        "variables.list30.join() == ''",
        "variables.list30.isSorted()",
        "dyn('b') in dyn(variables.list30)",
        "quantity('1e2000000000').add(1).isInteger()",
        "quantity('1e-2000000000').isInteger()",
        "'a'.matches(variables.text9.replace('ab', '(a{1000})'))",
    ] {
        let error = evaluate(source, &variables, &Meter::new(2_000_000)).unwrap_err().to_string();
        assert!(error.ends_with("actual cost limit exceeded"), "{source}: {error}");
    }
}

#[test]
fn variables_may_build_on_each_other_far_beyond_a_threads_stack() {
    let mut variables = Vec::new();
    chain(&mut variables, "v", "0", "# + 1", 2000).unwrap();
    assert_eq!(evaluate("variables.v2000 == 2000", &variables, &Meter::default()), Ok(true));
    let error = chain(&mut variables, "w", "variables.v2000", "# + 1", 1000).unwrap_err();
    assert!(error.to_string().contains("with the variables that it needs"), "{error}");
}

#[test]
fn with_no_authorizer_only_what_depends_on_it_is_unanswered() {
    let check = "authorizer.path('/').check('get').allowed()";
    for (source, expected) in [
        (check.to_owned(), Err(Error::Unanswered)),
        (format!("{check} || true"), Ok(true)),
        (format!("false && {check}"), Ok(false)),
        (format!("object.nothing || {check}"), Err(Error::Unanswered)),
        (format!("[0, 1].exists(n, n == 0 ? object.nothing : {check})"), Err(Error::Unanswered)),
    ] {
        assert_eq!(evaluate(&source, &[], &Meter::default()), expected, "{source}");
    }
}

#[test]
fn an_expression_may_read_a_field_unless_it_plainly_cannot() {
    for (source, expected) in [
        ("object.spec.containers.all(c, c.name != object.metadata.name)", false),
        ("has(object.metadata.labels) && object.?metadata.?labels['a'].hasValue()", false),
        ("object['metadata']['name'] == ''", false),
        ("[1].all(object, object > 0)", false),
        ("size(object.metadata.managedFields) > 0", true),
        ("has(object.metadata.managedFields)", true),
        ("object.metadata['managed' + 'Fields'].name != null", true),
        ("object[object.kind].name != null", true),
        ("object.metadata.all(key, key != 'a')", true),
        ("[object][0].spec != null", true),
        ("object.spec != null && object != null", true),
        ("object.?metadata.orValue({}).size() > 1", true),
    ] {
        let expression = compile(source, &[]).unwrap();
        assert_eq!(expression.may_read(0, &["metadata", "managedFields"]), expected, "{source}");
    }
}
