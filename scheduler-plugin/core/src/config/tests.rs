use std::time::Duration;

use super::Config;
use crate::Settings;
use crate::plugins::Strategy;

const HEAD: &str = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";

fn parse(body: &str) -> anyhow::Result<Config> {
    let config = Config::parse(&format!("{HEAD}{body}"))?;
    config.check_leaves_stock_alone().map(|()| config)
}

#[test]
fn a_bare_file_means_our_name_and_stocks_plugins_however_it_was_saved() {
    for text in [
        HEAD.to_owned(),
        format!("\u{feff}---\n# A comment\n---\n{HEAD}profiles:\n---\n").replace('\n', "\r\n"),
    ] {
        let config = Config::parse(&text).unwrap();
        assert_eq!(
            (config.lease_name(), &config.profiles[..]),
            ("rust-scheduler", &[Settings::default()][..])
        );
    }
}

#[test]
fn profiles_plugins_and_settings_are_read() {
    let config = parse(
        "
percentageOfNodesToScore: 30
podMaxBackoffSeconds: 20
clientConnection: {kubeconfig: /etc/kubeconfig, qps: 50}
leaderElection: {resourceName: packer, leaseDuration: 1m}
profiles:
- schedulerName: pack
  plugins:
    multiPoint: {disabled: [{name: DefaultPreemption}, {name: NodeName}]}
    filter: {enabled: [{name: NodePorts}]}
    score: {disabled: [{name: '*'}], enabled: [{name: NodeResourcesFit, weight: 5}, {name: ImageLocality}]}
  pluginConfig:
  - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated, resources: [{name: a.io/gpu, weight: 3}]}}}
- percentageOfNodesToScore: 100
",
    )
    .unwrap();
    let [pack, other] = &config.profiles[..] else { panic!() };
    assert_eq!(pack.filters[..3], ["NodePorts", "NodeUnschedulable", "TaintToleration"]);
    assert_eq!(
        (&pack.scores[..], pack.preempts),
        (&[("NodeResourcesFit", 5), ("ImageLocality", 1)][..], false)
    );
    assert_eq!(pack.arguments.strategy, Strategy::MostAllocated);
    assert_eq!(pack.arguments.scored_resources, [("a.io/gpu".into(), 3)]);
    assert_eq!((pack.percentage_of_nodes_to_score, other.percentage_of_nodes_to_score), (30, 100));
    assert_eq!(
        (config.lease_name(), config.election.lease_duration),
        ("packer", Some(Duration::from_secs(60)))
    );
    assert_eq!((config.backoff.limit.as_secs(), config.rate_limit.unwrap().interval.as_millis()), (20, 20));
}

#[test]
fn what_cannot_be_honoured_is_refused_by_its_path() {
    let args = |plugin: &str, args: &str| {
        format!("profiles: [{{pluginConfig: [{{name: {plugin}, args: {args}}}]}}]")
    };
    #[rustfmt::skip]
    let cases = [
        ("profile: []".into(), "profile: unknown field"),
        ("extenders: [{urlPrefix: x}]".into(), "extenders: "),
        ("leaderElection: {leaseDuration: soon}".into(), "leaderElection.leaseDuration: "),
        ("leaderElection: {resourceName: a/b}".into(), "leaderElection.resourceName: expected"),
        ("leaderElection: {resourceName: kube-scheduler}".into(), "leaderElection.resourceName: kube-scheduler is"),
        ("profiles: [{}, {schedulerName: default-scheduler}]".into(), "profiles[1].schedulerName: default-scheduler is"),
        ("profiles: [{}, {}]".into(), "profiles[1].schedulerName: rust-scheduler is used twice"),
        ("profiles: [{plugins: {scor: {}}}]".into(), "profiles[0].plugins.scor: "),
        ("profiles: [{plugins: {score: {enabled: [{name: Trimaran}]}}}]".into(), "profiles[0].plugins.score.enabled[0].name: "),
        ("profiles: [{plugins: {score: {enabled: [{name: NodePorts}]}}}]".into(), "profiles[0].plugins.score.enabled[0].name: "),
        (args("NodeResourcesFit", "{scoringStrategy: {resources: [{name: cpu}]}}"), "profiles[0].pluginConfig[0].args.scoringStrategy.type: "),
        ("profiles: [{plugins: {bind: {disabled: [{name: '*'}]}}}]".into(), "profiles[0].plugins.bind: "),
        (args("Trimaran", "{}"), "profiles[0].pluginConfig[0].name: "),
        (args("NodeResourcesFit", "{scoringStrategy: {typ: x}}"), "profiles[0].pluginConfig[0].args.scoringStrategy.typ: "),
        (args("NodeResourcesFit", "{scoringStrategy: {type: RequestedToCapacityRatio}}"), "profiles[0].pluginConfig[0].args.scoringStrategy.requested"),
        (args("PodTopologySpread", "{defaultConstraints: [{maxskew: 1}]}"), "profiles[0].pluginConfig[0].args.defaultConstraints[0].maxskew: "),
        (args("NodeAffinity", "{addedAffinity: {required: {}}}"), "profiles[0].pluginConfig[0].args.addedAffinity.required: "),
    ];
    for (body, expected) in cases {
        let error = format!("{:#}", parse(&body).unwrap_err());
        assert!(error.starts_with(expected), "{body}: {error}");
    }
}

#[test]
fn files_for_older_and_newer_schedulers_are_taken() {
    let config = parse(
        "
clientConnection: {qps: 1000, burst: 100000}
podMaxBackoffSeconds: 86400
profiles:
- plugins:
    multiPoint:
      enabled: [{name: NodeDeclaredFeatures}, {name: GangScheduling}, {name: DynamicResources, weight: 2}]
      disabled: [{name: SelectorSpread}, {name: NodePreferAvoidPods}, {name: NodeResourcesLeastAllocated}]
    filter: {disabled: [{name: NodeDeclaredFeatures}]}
    score: {enabled: [{name: DynamicResources}, {name: VolumeBinding}]}
    placementGenerate: {enabled: [{name: TopologyPlacementGenerator}]}
    placementScore: {}
    podGroupPostFilter: {}
  pluginConfig:
  - {name: DynamicResources, args: {filterTimeout: 10s, bindingTimeout: 10m0s}}
  - {name: VolumeBinding, args: {shape: [{utilization: 0, score: 10}, {utilization: 100, score: 0}]}}
  - {name: Coscheduling, args: {podGroupRejectPercentage: 10}}
  - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated, resources: [{name: pods}, {name: cpu}]}}}
  - name: PodTopologySpread
    args:
      defaultingType: List
      defaultConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [b]}]
",
    )
    .unwrap();
    let profile = &config.profiles[0];
    assert_eq!(config.rate_limit.unwrap().burst, 100_000);
    assert_eq!(profile.arguments.scored_resources, [("cpu".into(), 1)]);
    assert_eq!(profile.scores.len(), Settings::default().scores.len());
    assert_eq!(profile.scores[0], ("DynamicResources", 2));
    assert!(!profile.filters.contains(&"NodeDeclaredFeatures"));
}
