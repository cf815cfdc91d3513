use jiff::{SignedDuration, Timestamp};
use podpath_objects::span;
use podpath_objects::span::{Span, Subject};
use serde_json::{Value, json};

use super::facts::{Facts, Milestone};
use super::report::Trace;
use super::step::Source;
use super::stuck;
use crate::diagnosis::{Cause, Diagnosis, Related, Workload};
use crate::output::Report;
use crate::page::Page;
use crate::target::ObjectKind;

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(1_000_000_000_000 + millis).unwrap()
}

fn condition(name: &str, millis: i64) -> Value {
    json!({"type": name, "status": "True", "lastTransitionTime": at(millis / 1000 * 1000)})
}

fn facts(status: Value, events: Value, spans: Vec<Span>) -> Facts {
    let spec = json!({"nodeName": "node1", "initContainers": [{"name": "prepare"}], "containers": [{"name": "web"}]});
    let pod = json!({"metadata": {"name": "web", "namespace": "shop", "uid": "u", "creationTimestamp": at(0)}, "spec": spec, "status": status});
    Facts {
        pods: vec![serde_json::from_value(pod).unwrap()],
        events: [("u".into(), serde_json::from_value(events).unwrap())].into(),
        spans: [("web".into(), spans)].into(),
        now: at(60_000),
        ..Facts::default()
    }
}

/// A pod that takes 4 s, with the scheduler's and the node's clocks off by so many milliseconds.
fn spanned(scheduler: i64, node: i64) -> Facts {
    let span = |step, skew, start: i64, end: i64| {
        Span::between(step, Subject::new("", "web", "u"), at(start + skew), at(end + skew))
    };
    let spans = vec![
        span(span::Step::PodCreate, 0, 0, 12),
        span(span::Step::Admission, 0, 2, 3).with("route", "/validate").with("verdict", "allowed"),
        span(span::Step::Queue, scheduler, 10, 11).with("runnerUp", "node2").with("lead", "ImageLocality +4"),
        span(span::Step::Bind, scheduler, 11, 20),
        span(span::Step::Sandbox, node, 320, 500),
        span(span::Step::CniAdd, node, 350, 352).with("addresses", "10.0.0.2"),
        span(span::Step::ContainerStart, node, 502, 600).with("container", "prepare"),
        span(span::Step::ContainerRun, node, 595, 2595).with("container", "prepare"),
        span(span::Step::ImagePull, node, 3000, 3400).with("image", "nginx").with("bytes", 5_000_000),
        span(span::Step::ContainerStart, node, 3400, 3500).with("container", "web"),
        span(span::Step::Ready, 0, 4000, 4000),
    ];
    facts(
        json!({"conditions": [condition("PodScheduled", 0), condition("Ready", 3990 + node)]}),
        json!([]),
        spans,
    )
}

fn trace(facts: &Facts) -> Trace {
    let (mut snapshot, focus) = stuck::snapshot(facts, "shop", Related::default()).unwrap();
    snapshot.now = facts.now;
    snapshot.patience = SignedDuration::from_secs(30);
    Trace::of("pod/web".into(), "shop".into(), facts, Diagnosis::of(&snapshot, &focus))
}

fn text(facts: &Facts, width: usize) -> String {
    let mut page = Page::new(Some(width), false);
    trace(facts).write(&mut page);
    page.text
}

fn steps(facts: &Facts) -> Vec<(String, i128)> {
    trace(facts).pods[0].steps.iter().map(|step| (step.label.clone(), step.duration.as_millis())).collect()
}

#[test]
fn spans_make_a_waterfall_with_every_gap_named() {
    assert_eq!(text(&spanned(0, 0), 100), include_str!("waterfall.txt"));
}

#[test]
fn a_step_that_the_slowest_pod_skips_keeps_its_place_in_the_summary() {
    let mut facts = spanned(0, 0);
    let mut queued = spanned(5, 0);
    queued.pods[0].metadata.name = Some("other".into());
    facts.spans.insert("other".into(), queued.spans.remove("web").unwrap());
    facts.pods.append(&mut queued.pods);
    let summary = trace(&facts).steps;
    let first: Vec<_> = summary.iter().take(4).map(|step| (&*step.label, step.pods)).collect();
    assert_eq!(first, [("pod made", 2), ("admission", 2), ("queued", 1), ("scheduled", 2)]);
}

#[test]
fn no_line_is_wider_than_the_terminal() {
    for width in 30..130 {
        let text = text(&spanned(0, 0), width);
        assert!(text.lines().all(|line| line.chars().count() <= width), "{width}:\n{text}");
    }
}

#[test]
fn whatever_the_clocks_say_steps_are_whole_in_order_and_end_to_end() {
    let skews = [-3_600_000, -5000, -310, -7, 0, 7, 600, 5000, 3_600_000];
    for (scheduler, node) in skews.into_iter().flat_map(|scheduler| skews.map(|node| (scheduler, node))) {
        let path = trace(&spanned(scheduler, node)).pods.remove(0);
        assert!(path.every_step().all(|step| step.duration >= SignedDuration::ZERO), "{scheduler} {node}");
        assert!(path.steps.windows(2).all(|pair| pair[0].end() == pair[1].start), "{scheduler} {node}");
        assert!(
            steps(&spanned(scheduler, node)).contains(&("init container prepare".into(), 2000)),
            "{scheduler} {node}"
        );
        if scheduler <= 0 {
            let total = path.end().duration_since(path.start()).as_millis();
            assert_eq!(total, 4000, "{scheduler} {node}");
        }
    }
    assert!(
        trace(&spanned(0, -5000)).notes[0].starts_with("The clock of node1 is behind by at least 4.700 s")
    );
    assert!(trace(&spanned(0, 5000)).notes[0].starts_with("The clock of node1 is ahead by at least 4.500 s"));
}

#[test]
fn without_spans_events_and_status_give_coarser_steps() {
    let about = json!({"fieldPath": "spec.containers{web}"});
    let events = json!([
        {"reason": "Scheduled", "eventTime": at(420)},
        {"reason": "Pulling", "involvedObject": about, "firstTimestamp": at(4000)},
        {"reason": "Pulled", "involvedObject": about, "message": "Successfully pulled image \"nginx\" in 1.5s (1m2.5s including waiting). Image size: 5 bytes."},
    ]);
    let status = json!({
        "conditions": [condition("PodScheduled", 0), condition("Ready", 68_000)],
        "initContainerStatuses": [{"name": "prepare", "state": {"terminated": {"startedAt": at(1000), "finishedAt": at(3000)}}}],
        "containerStatuses": [{"name": "web", "state": {"running": {"startedAt": at(66_000)}}}],
    });
    let mut facts = facts(status, events, Vec::new());
    let timed: Vec<_> = steps(&facts).into_iter().filter(|(_, millis)| *millis > 0).collect();
    let expected = [
        ("queued", 420),
        ("kubelet's wait, sandbox", 580),
        ("init container prepare", 2000),
        ("kubelet sees the exit", 1000),
        ("pull nginx", 62_500),
        ("kubelet reports", 1500),
    ];
    assert_eq!(timed, expected.map(|(label, millis)| (label.to_owned(), millis)));
    assert!(text(&facts, 100).contains("~62.5 s"));

    facts.observations.insert(("u".into(), Milestone::Made), at(400));
    let queued = &trace(&facts).pods[0].steps[1];
    assert_eq!((queued.duration.as_millis(), queued.source), (20, Source::Observed));
}

#[test]
fn a_stuck_container_has_a_broad_cause_and_a_root_cause() {
    let warning = |reason, message| {
        let about = json!({"uid": "u", "fieldPath": "{web}"});
        json!([{"type": "Warning", "reason": reason, "message": message, "involvedObject": about}])
    };
    let waiting = |reason| json!({"waiting": {"reason": reason, "message": "said"}});
    let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    for (container, events, expected) in [
        (
            json!({"state": waiting("ImagePullBackOff")}),
            warning("Failed", "Failed to pull image \"\": not found"),
            (Cause::PullFailing, Cause::ImageNotFound, "Failed to pull image \"\": not found"),
        ),
        (
            json!({"state": waiting("CreateContainerConfigError")}),
            json!([]),
            (Cause::CannotStart, Cause::CannotStart, "said"),
        ),
        (
            json!({"state": waiting("CrashLoopBackOff"), "restartCount": 3, "lastState": killed}),
            json!([]),
            (
                Cause::CrashLoop,
                Cause::OutOfMemory,
                "web ended with exit code 137 (OOMKilled), after 3 restarts",
            ),
        ),
        (
            json!({"state": waiting("ContainerCreating")}),
            warning("FailedMount", "secret \"db\" not found"),
            (Cause::CannotStart, Cause::MissingSecret, "secret \"db\" not found"),
        ),
    ] {
        let mut status = json!({"containerStatuses": [container]});
        status["containerStatuses"][0]["name"] = json!("web");
        let trace = trace(&facts(status, events, Vec::new()));
        let stuck = &trace.stuck[0];
        assert_eq!((stuck.cause, stuck.finding.cause, &*stuck.message), expected);
        assert!(trace.pods[0].steps.last().unwrap().unfinished);
    }
}

#[test]
fn a_readiness_gate_is_not_drawn_as_a_probe() {
    let running = json!([{"name": "web", "ready": true, "state": {"running": {"startedAt": at(1000)}}}]);
    let status = json!({"conditions": [condition("ContainersReady", 1000)], "containerStatuses": running});
    let mut facts = facts(status, json!([]), Vec::new());
    let gates = serde_json::from_value(json!([{"conditionType": "example.com/balanced"}])).unwrap();
    facts.pods[0].spec.as_mut().unwrap().readiness_gates = gates;
    assert_eq!(steps(&facts).pop().unwrap().0, "readiness gate");
    assert!(text(&facts, 100).contains("The readiness gate example.com/balanced holds the pod"));
}

#[test]
fn a_rollback_that_started_no_pod_has_no_time() {
    for (rolled_back, is_timed) in [(0, true), (50_000, false)] {
        let mut facts = spanned(0, 0);
        let deployment =
            json!({"metadata": {"managedFields": [{"time": at(rolled_back)}]}, "spec": {"replicas": 1}});
        facts.workload = Some(Workload::of(ObjectKind::Deployment, &deployment).unwrap());
        let set = json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision-history": "1"}}});
        facts.set = serde_json::from_value(set).unwrap();
        assert_eq!(trace(&facts).headline().contains("ready in"), is_timed);
    }
}

#[test]
fn an_svg_has_headings_an_axis_and_a_legend_of_its_colours() {
    let svg = trace(&spanned(0, 0)).to_svg();
    for words in [">STEP<", ">TOOK<", ">0<", "<line ", ">scheduler<", ">on the node<", ">waiting<"] {
        assert!(svg.contains(words), "{words} in {svg}");
    }
    assert!(!svg.contains(">failed<"));
}

#[test]
fn text_from_the_cluster_stays_text_in_an_svg() {
    let mut facts = spanned(0, 0);
    facts.spans.get_mut("web").unwrap()[4].error = Some("</text><script>&\u{1}".into());
    assert!(trace(&facts).to_svg().contains(">&lt;/text&gt;&lt;script&gt;&amp;\\u0001</text>"));
}

#[test]
fn what_was_saved_is_what_the_pod_would_have_waited() {
    let mut facts = spanned(0, 0);
    facts.pods[0].spec.as_mut().unwrap().containers[0].image = Some("nginx".into());
    assert_eq!(trace(&facts).notes, [""; 0]);

    let pulled = |container: &str, host: &str, image: &str, time: &str| {
        let message = format!("Successfully pulled image \"{image}\" in {time} ({time} including waiting)");
        let about = json!({"fieldPath": format!("spec.containers{{{container}}}")});
        let event =
            json!({"metadata": {}, "involvedObject": about, "source": {"host": host}, "message": message});
        serde_json::from_value(event).unwrap()
    };
    let others = vec![
        pulled("pull-ahead-0", "node1", "nginx", "6.4s"),
        pulled("pull-ahead-1", "node1", "redis", "9s"),
        pulled("pull-ahead-0", "node2", "nginx", "9s"),
        pulled("web", "node1", "nginx", "9s"),
    ];
    facts.events =
        [("u".into(), vec![pulled("web", "node1", "nginx", "400ms")]), ("other".into(), others)].into();
    let start = &mut facts.spans.get_mut("web").unwrap()[9];
    start.attributes.insert("relistHeldMs".into(), "200".into());
    let expected = [
        "Pulling ahead saved 1 pod 6.000 s of pulls in all.",
        "The prompt relist saved 1 pod about 800 ms in all.",
    ];
    assert_eq!(trace(&facts).notes, expected);
}
