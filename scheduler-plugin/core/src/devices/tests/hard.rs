//! Claims for which trying every order of devices takes for ever. Work is counted in steps, and not timed.

use serde_json::{Value, json};

use super::{ask, cluster, given};
use crate::fixtures::devices::*;
use crate::fixtures::*;
use crate::model::Object;

/// The answer for a pod with these claims, which must take fewer than `most_steps`.
fn answer(slice: Object, claims: Vec<Value>, most_steps: usize) -> String {
    let names: Vec<_> = (0..claims.len()).map(|index| format!("c{index}")).collect();
    let claims = names.iter().zip(claims).map(|(name, devices)| claim(name, devices));
    let mut state = cluster(&["a"], claims.chain([slice]));
    let answer = given(&pod("p", using(&Vec::from_iter(names.iter().map(String::as_str)))), &mut state);
    assert!(state.steps_spent() < most_steps, "{} steps for {answer}", state.steps_spent());
    answer
}

#[test]
fn one_device_too_many_of_128_is_answered_at_once() {
    let claims = |last| [32, 32, 32, 31, last].map(|count| asking([option(count, "")])).to_vec();
    assert_eq!(answer(slice("a", plain(128)), claims(1), 100_000).split(' ').count(), 128);
    assert!(answer(slice("a", plain(128)), claims(2), 100_000).contains("earlier requests leave too few"));
    let one_claim = |count| vec![asking([option(count, "")])];
    assert!(answer(slice("a", plain(128)), one_claim(129), 10_000).contains("128 matching, 128 free"));
    assert!(answer(slice("a", plain(128)), one_claim(33), 10_000).contains("a claim can have at most 32"));
}

#[test]
fn any_8_and_then_4_big_of_12_is_found() {
    let devices = (0..12).map(|index| with_int("big", usize::from(index < 4)));
    let requests = asking([option(8, ""), option(4, "device.attributes['d'].big == 1")]);
    let found = answer(slice("a", devices), vec![requests], 5_000);
    assert!(found.ends_with("r0=a/g11 r1=a/g0 r1=a/g1 r1=a/g2 r1=a/g3"), "{found}");
}

#[test]
fn one_aligned_pair_too_many_is_answered_without_giving_up() {
    let devices = || slice("a", (0..24).map(|index| with_int("root", index / 3)));
    let pair = merged(asking([option(2, "")]), json!({"constraints": [{"matchAttribute": "d/root"}]}));
    assert_eq!(answer(devices(), vec![pair.clone(); 8], 50_000).split(' ').count(), 16);
    let message = answer(devices(), vec![pair; 9], 1_000_000);
    assert!(message.contains("too few have the same d/root"), "{message}");
}

#[test]
fn one_option_too_many_is_answered_at_once() {
    let options = Value::from_iter((1..=8).rev().map(|count| option(count, "")));
    let message = answer(slice("a", plain(15)), vec![asking(vec![options; 16])], 200_000);
    assert!(message.contains("cannot allocate all claims"), "{message}");
}

#[test]
fn one_partition_too_many_is_answered_at_once() {
    let set = |gpu: usize| json!({"name": format!("gpu{gpu}"), "counters": {"cores": {"value": "7"}}});
    let part = |index: usize| json!({"consumesCounters": [{"counterSet": format!("gpu{}", index / 16), "counters": {"cores": {"value": "1"}}}]});
    let devices = || {
        slice_with(
            "a",
            json!({"nodeName": "a", "sharedCounters": [set(0), set(1), set(2), set(3)]}),
            (0..64).map(part),
        )
    };
    assert_eq!(answer(devices(), vec![asking([option(28, "")])], 50_000).split(' ').count(), 28);
    assert!(
        answer(devices(), vec![asking([option(29, "")])], 50_000).contains("shared counters do not last")
    );
}

/// Each device has room for two shares and a half, which no count shows.
#[test]
fn a_search_that_does_not_end_is_given_up_and_says_so() {
    let shareable = json!({"allowMultipleAllocations": true, "capacity": {"m": {"value": "10"}}});
    let share = merged(option(1, ""), json!({"capacity": {"requests": {"m": "4"}}}));
    let mut state = cluster(&["a"], [slice("a", vec![shareable; 12])]);
    let message = ask("p", asking(vec![share; 25]), &mut state);
    assert!(message.contains("more ways to combine devices than rust-scheduler tries"), "{message}");
}
