//! Seeded random sequences of Helm's commands, beside a model of what each must do.
//!
//! `PODPATH_SEED` and `PODPATH_ROUNDS` choose another run. An even seed takes Helm 4, and an odd one Helm 3.

use anyhow::{Context, Result};
use fastrand::Rng;
use podpath_e2e::cluster::{self};

use super::{BAD_POLICY, Helm, spec, upgrade};

const SEED: u64 = 1;
const ROUNDS: u64 = 8;
const NEEDS_OUR_SCHEDULER: &str = "---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: needy, namespace: default}, spec: {replicas: 0, selector: {matchLabels: {app: a}},
 template: {metadata: {labels: {app: a}}, spec: {schedulerName: rust-scheduler, containers: [{name: a, image: a}]}}}}";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Mode {
    #[default]
    Off,
    On,
    Shadow,
}

/// The default is no stage at all.
#[derive(Clone, Copy, Debug, Default)]
struct Values {
    only_shadows: bool,
    webhook: bool,
    scheduler: Mode,
    controllers: Mode,
    pull_ahead: bool,
    cni: bool,
}

impl Values {
    fn random(rng: &mut Rng) -> Self {
        if rng.u8(..6) == 0 {
            return Self { only_shadows: true, ..Self::default() };
        }
        let mut mode = || [Mode::Off, Mode::On, Mode::On, Mode::Shadow][rng.usize(..4)];
        let (scheduler, controllers) = (mode(), mode());
        Self {
            only_shadows: false,
            webhook: rng.u8(..4) > 0,
            scheduler,
            controllers,
            pull_ahead: rng.bool(),
            cni: rng.bool(),
        }
    }

    fn flag(self) -> String {
        let mut flag = format!(
            "--set=shadow.enabled={},webhook.enabled={},pullAhead.enabled={},cni.enabled={}",
            self.only_shadows, self.webhook, self.pull_ahead, self.cni
        );
        for (stage, mode) in [("scheduler", self.scheduler), ("controllers", self.controllers)] {
            flag += &format!(",{stage}.enabled={},{stage}.shadow={}", mode == Mode::On, mode == Mode::Shadow);
        }
        flag
    }
}

#[derive(Debug)]
enum Step {
    Upgrade(Values),
    UpgradeToBadPolicies(Values),
    /// To an index into the revisions.
    Rollback(usize),
    Uninstall,
}

#[derive(Default)]
struct Model {
    /// The values of each revision in Helm's history. The last is installed.
    revisions: Vec<Values>,
    is_stock_off: bool,
    needs_our_scheduler: bool,
}

impl Model {
    fn installed(&self) -> Values {
        self.revisions.last().copied().unwrap_or_default()
    }

    fn random_step(&self, rng: &mut Rng) -> Step {
        match rng.u8(..8) {
            0 => Step::UpgradeToBadPolicies(Values {
                only_shadows: false,
                webhook: true,
                ..Values::random(rng)
            }),
            1 if !self.revisions.is_empty() => Step::Uninstall,
            2..=4 if self.revisions.len() > 1 => Step::Rollback(rng.usize(..self.revisions.len() - 1)),
            _ => Step::Upgrade(Values::random(rng)),
        }
    }

    /// What the refusal of a step to `target` must say. Empty if the step must succeed.
    fn obstacles(&self, target: Values) -> Vec<&'static str> {
        let mut words = Vec::new();
        if self.is_stock_off && target.controllers != Mode::On {
            words.push("no Deployment controller");
        }
        if self.needs_our_scheduler && target.scheduler != Mode::On {
            words.push("Deployment default/needy");
        }
        words
    }

    /// What the cluster's users may do between two steps.
    async fn change_surroundings(&mut self, helm: &Helm<'_>, rng: &mut Rng) -> Result<()> {
        let installed = self.installed();
        if installed.controllers == Mode::On && rng.u8(..3) == 0 {
            self.is_stock_off ^= true;
            helm.set_stock_controllers(!self.is_stock_off).await?;
            helm.until_a_new_pod_is_served().await?;
        }
        if installed.scheduler == Mode::On && rng.u8(..3) == 0 {
            self.needs_our_scheduler ^= true;
            match self.needs_our_scheduler {
                true => helm.cluster.apply(NEEDS_OUR_SCHEDULER).await?,
                false => {
                    _ = helm.cluster.kubectl_line("delete deployment needy --cascade=foreground").await?
                }
            }
        }
        Ok(())
    }

    async fn take(&mut self, step: &Step, helm: &Helm<'_>) -> Result<()> {
        let target = match *step {
            Step::Upgrade(values) | Step::UpgradeToBadPolicies(values) => values,
            Step::Rollback(index) => self.revisions[index],
            Step::Uninstall => Values::default(),
        };
        let (flag, revision);
        let mut obstacles = self.obstacles(target);
        let arguments = match *step {
            Step::Upgrade(_) => {
                flag = target.flag();
                upgrade(&[&flag])
            }
            Step::UpgradeToBadPolicies(_) => {
                flag = target.flag();
                obstacles.push("typo.yaml");
                upgrade(&[&flag, BAD_POLICY])
            }
            Step::Rollback(index) => {
                revision = (index + 1).to_string();
                vec!["rollback", "podpath", &revision, "--wait", "--timeout=4m"]
            }
            Step::Uninstall => vec!["uninstall", "podpath", "--wait", "--timeout=4m"],
        };
        if obstacles.is_empty() {
            helm.succeed(&arguments).await?;
            match step {
                Step::Uninstall => self.revisions.clear(),
                _ => self.revisions.push(target),
            }
            return Ok(());
        }
        let refusal = helm.refused(&arguments, &obstacles).await?;
        if let Step::Uninstall = step {
            helm.follow_advice(&refusal, "helm rollback").await?;
            self.revisions.push(self.installed());
        }
        Ok(())
    }

    async fn check(&self, helm: &Helm<'_>) -> Result<()> {
        let installed = self.installed();
        let flag = installed.flag();
        let flags = [flag.as_str()];
        helm.until_objects_are((!self.revisions.is_empty()).then_some(&flags)).await?;
        if !self.revisions.is_empty() {
            assert_eq!(
                helm.history().await?.pop(),
                Some((self.revisions.len() as u64, "deployed".to_owned()))
            );
        }
        assert_eq!(helm.nodes_with_our_network(), if installed.cni { 2 } else { 0 });
        let scheduler = helm.until_a_new_pod_is_served().await?;
        assert!(installed.scheduler == Mode::On || scheduler == "default-scheduler", "{scheduler}");
        Ok(())
    }
}

#[test]
fn after_any_step_the_cluster_works_and_has_what_the_last_good_one_asked_for() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let seed = setting("PODPATH_SEED", SEED);
    cluster::test(spec(2), async |cluster| {
        let helm = Helm::start(cluster, if seed.is_multiple_of(2) { "helm" } else { "helm3" }).await?;
        let mut rng = Rng::with_seed(seed);
        let mut model = Model::default();
        for round in 0..setting("PODPATH_ROUNDS", ROUNDS) {
            model.change_surroundings(&helm, &mut rng).await?;
            let step = model.random_step(&mut rng);
            println!(
                "{round}: {step:?}, stock is off: {}, needy: {}",
                model.is_stock_off, model.needs_our_scheduler
            );
            model.take(&step, &helm).await.with_context(|| format!("seed {seed}, round {round}"))?;
            model.check(&helm).await.with_context(|| format!("seed {seed}, after round {round}"))?;
        }
        Ok(())
    });
}
