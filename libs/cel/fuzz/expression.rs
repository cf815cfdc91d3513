//! No expression, and no text in an object, makes the compiler or the evaluator panic, hang or eat memory.

#![no_main]

use podpath_cel::{Environment, Input, Meter, Scope, Type, Val};

/// Each takes the input as text, so that the libraries' readers are reached without the parser in between.
const READERS: [&str; 9] = [
    "object.text.findAll(object.text)",
    "url(object.text).getQuery()",
    "quantity(object.text).add(1).asApproximateFloat()",
    "string(timestamp(object.text))",
    "timestamp(0).getHours(object.text)",
    "duration(object.text)",
    "double(object.text)",
    "object.text.format([1.5, 'a', 1])",
    "isSemver(object.text, true) || isCIDR(object.text) || format.qualifiedName().validate(object.text).hasValue()",
];

libfuzzer_sys::fuzz_target!(|text: &str| {
    static COMPILED: std::sync::OnceLock<Vec<podpath_cel::Expression>> = std::sync::OnceLock::new();
    let declared = [Input { name: "object", position: 0, of: Type::Dyn }];
    let environment = Environment { inputs: &declared, variables: Some(&[]), has_patches: true, has_bind: true };
    let readers = COMPILED.get_or_init(|| READERS.iter().map(|source| environment.compile(source).unwrap()).collect());

    let object = serde_json::json!({"text": text, "data": {"a": "1"}, "list": [1, 2.5, "a", null, []]});
    let inputs = [Val::from(&object)];
    for expression in readers.iter().chain(&environment.compile(text).ok()) {
        let meter = Meter::new(2_000_000);
        if let Ok(value) = Scope::new(&inputs, &[], &meter).evaluate(expression) {
            _ = value.to_json(&meter);
        }
    }
});
