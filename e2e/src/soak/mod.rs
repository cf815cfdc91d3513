//! `make soak`: all five stages under churn and faults, with a checker that watches every write.

mod checker;
mod drains;
mod faults;
mod gangs;
mod guarded;
mod history;
mod inject;
mod objects;
mod outage;
mod settle;
mod shadows;
mod traffic;
mod workload;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use self::checker::Checker;
pub use self::checker::Rule;
pub(crate) use self::checker::Violation;
use self::faults::{Fault, LED, Weather, replica_label};
pub use self::guarded::GUARDED;
pub use self::objects::NAMESPACE;
pub use self::shadows::{run_shadows, stock_spec};
pub use self::traffic::SERVED;
pub use self::workload::forbidden_pod;
use crate::bench::Usage;
use crate::cluster::{Cluster, Spec, Stage};
use crate::wait::PATIENCE;

/// How long after a leader's death, or its waking, its last writes may land. The proxy holds one for a second at most.
const IN_FLIGHT: Duration = Duration::from_secs(2);
/// It must outlast the apiserver's restarts, and leave nodes with no kubelet alone.
const MANAGER_FLAGS: [&str; 3] = [
    "--controllers=*,-deployment-controller,-replicaset-controller,-node-lifecycle-controller",
    "--leader-elect-lease-duration=5m",
    "--leader-elect-renew-deadline=4m",
];

pub fn spec() -> Spec {
    Spec {
        apiserver_flags: [history::AS_JSON, "--disable-admission-plugins=TaintNodesByCondition"]
            .map(String::from)
            .into(),
        manager_flags: MANAGER_FLAGS.map(String::from).into(),
        ..Spec::full()
    }
}

pub struct Soak<'a> {
    cluster: &'a Cluster,
    checker: Arc<Mutex<Checker>>,
    follower: JoinHandle<Result<()>>,
    faults: Vec<Fault>,
    weather: Weather,
    random: fastrand::Rng,
}

/// Each from the last fault.
#[derive(Clone, Copy, Default)]
struct Settling {
    on_paper: Duration,
    kubelets_heard: Duration,
    all: Duration,
}

#[derive(Default)]
pub struct Report {
    faults: BTreeMap<Fault, usize>,
    writes: usize,
    pods_made: usize,
    requests: usize,
    packets_forbidden: usize,
    packets_allowed: usize,
    settling: Settling,
    pub violations: Vec<Violation>,
    /// What writes in flight at a leader's death broke. Settling shows that it was mended.
    in_flight: Vec<Violation>,
    /// Each daemon's MiB at the start and at the end.
    memory: BTreeMap<String, [f64; 2]>,
}

impl<'a> Soak<'a> {
    /// Starts the checker.
    fn follow(cluster: &'a Cluster, seed: u64) -> Result<Self> {
        let checker = Arc::<Mutex<Checker>>::default();
        let mut random = fastrand::Rng::with_seed(seed);
        let fed = checker.clone();
        let control = cluster.control().clone();
        let see = move |key: &str, object: Option<&[u8]>| {
            fed.lock().unwrap_or_else(PoisonError::into_inner).see(key, object)
        };
        let follower = std::thread::spawn(move || history::follow(&control, see));
        let weather = Weather::start(cluster, random.fork())?;
        Ok(Self { cluster, checker, follower, faults: Fault::all(), weather, random })
    }

    /// Returns once the workload runs and is at rest. The cluster must be of [`spec`].
    pub async fn start(cluster: &'a Cluster, seed: u64) -> Result<Self> {
        let mut soak = Self::follow(cluster, seed)?;
        // With a Lease, it would exit if a restart of the apiserver outlasted that.
        let profiles =
            ["default-scheduler", workload::STOCK].map(|name| serde_json::json!({"schedulerName": name}));
        crate::scheduling::start_stock_with(cluster, &profiles, &[])?;
        soak.prepare_gangs().await?;
        for stage in LED {
            cluster.stop_stage(stage)?;
            [0, 1].into_iter().try_for_each(|replica| soak.start_replica(stage, replica))?;
        }
        let random = soak.random.fork();
        soak.deploy_guarded().await?;
        soak.deploy_served().await?;
        soak.start_mover().await?;
        soak.deploy(random).await?;
        soak.settle(PATIENCE).await?;
        ensure!(soak.violations().is_empty(), "before any fault: {:?}", soak.violations());
        Ok(soak)
    }

    fn checker(&self) -> MutexGuard<'_, Checker> {
        self.checker.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn violations(&self) -> Vec<Violation> {
        self.checker().violations.clone()
    }

    /// Leaves our processes alive, so that their memory at the end shows what the whole run has added.
    pub(crate) fn without_kills(mut self) -> Self {
        self.faults.retain(|fault| !matches!(fault, Fault::Kill(_) | Fault::KillAmidGangs));
        self
    }

    /// Goes through the faults in a drawn order, again and again, until `length` has passed; at least once.
    pub async fn run(&mut self, length: Duration, tell: impl Fn(&str)) -> Result<Report> {
        let mut report = Report::default();
        let mut deaths = Vec::<std::ops::Range<Instant>>::new();
        let start = Instant::now();
        let mut random = self.random.fork();
        let stirring = self.random.fork();
        self.measure(&mut report, 0)?;
        let faults = async {
            let mut round = Vec::new();
            while report.faults.len() < self.faults.len() || start.elapsed() < length {
                if round.is_empty() {
                    round = self.faults.clone();
                    random.shuffle(&mut round);
                }
                let Some(fault) = round.pop() else { break };
                sleep(Duration::from_millis(random.u64(500..5000))).await;
                tell(&format!("{:>5} s  {fault:?}", start.elapsed().as_secs()));
                deaths.extend(self.inflict(fault, &mut random).await?);
                *report.faults.entry(fault).or_default() += 1;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            outcome = faults => outcome?,
            never = self.stir(stirring) => match never {},
            never = self.tend_paper_nodes() => match never {},
        }
        report.settling = self.settle_after_faults().await?;
        self.measure(&mut report, 1)?;
        let was_in_flight = |violation: &Violation| {
            violation.rule <= Rule::MadeTwice
                && deaths.iter().any(|death| (death.start..death.end + IN_FLIGHT).contains(&violation.seen))
        };
        (report.in_flight, report.violations) = self.violations().into_iter().partition(was_in_flight);
        let checker = self.checker();
        Ok(Report {
            writes: checker.writes,
            pods_made: checker.pods_made,
            requests: checker.requests,
            packets_forbidden: checker.packets_forbidden,
            packets_allowed: checker.packets_allowed,
            ..report
        })
    }

    /// The largest of each stage's processes.
    fn measure(&self, report: &mut Report, column: usize) -> Result<()> {
        for stage in Stage::ALL {
            let labels = match stage {
                Stage::Webhook => vec![stage.program().to_owned()],
                Stage::Controllers | Stage::Scheduler => {
                    vec![replica_label(stage, 0), replica_label(stage, 1)]
                }
                Stage::Shim | Stage::Cni => self
                    .cluster
                    .nodes()
                    .iter()
                    .map(|node| format!("{}-{}", node.name, stage.program()))
                    .collect(),
            };
            for label in labels {
                ensure!(self.cluster.sandbox().exit_status(&label)?.is_none(), "{label} has ended by itself");
                let largest = &mut report.memory.entry(stage.program().to_owned()).or_default()[column];
                *largest = largest.max(Usage::of(self.cluster.sandbox().pid(&label)?)?.resident_mib);
            }
        }
        Ok(())
    }

    /// Ends both replicas of the scheduler, or of the controllers, for good.
    pub fn end(&self, stage: Stage) -> Result<()> {
        [0, 1].into_iter().try_for_each(|replica| self.cluster.sandbox().kill(&replica_label(stage, replica)))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults: Vec<_> = self.faults.iter().map(|(fault, count)| format!("{fault:?} {count}")).collect();
        writeln!(f, "{} faults: {}", self.faults.values().sum::<usize>(), faults.join(", "))?;
        writeln!(
            f,
            "{} writes checked, {} pods made, {} requests sent to a Service",
            self.writes, self.pods_made, self.requests
        )?;
        writeln!(
            f,
            "{} forbidden packets sent, {} allowed ones received",
            self.packets_forbidden, self.packets_allowed
        )?;
        let Settling { on_paper, kubelets_heard, all } = self.settling;
        writeln!(
            f,
            "After the last fault: paper nodes at rest in {on_paper:.1?}, kubelets heard in {kubelets_heard:.1?}, all at rest in {all:.1?}"
        )?;
        for (program, [start, end]) in &self.memory {
            writeln!(f, "{program}: {start:.1} MiB at the start, {end:.1} MiB at the end")?;
        }
        writeln!(
            f,
            "{} violations, and {} by writes in flight at a leader's death",
            self.violations.len(),
            self.in_flight.len()
        )?;
        self.violations
            .iter()
            .chain(&self.in_flight)
            .try_for_each(|it| writeln!(f, "  {:?}, {:.0?} ago: {}", it.rule, it.seen.elapsed(), it.detail))
    }
}

pub async fn run(seed: u64, length: Duration, kills: bool) -> Result<()> {
    let cluster = Cluster::start(spec()).await?;
    let outcome = async {
        let soak = Soak::start(&cluster, seed).await?;
        let mut soak = if kills { soak } else { soak.without_kills() };
        let report = soak.run(length, |line| eprintln!("{line}")).await?;
        print!("Seed {seed}\n{report}");
        ensure!(report.violations.is_empty(), "a rule was broken");
        Ok(())
    };
    outcome.await.map_err(|error| cluster.explain(error))
}
