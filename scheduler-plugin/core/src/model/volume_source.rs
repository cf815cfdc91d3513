//! What is behind a volume, of a pod or a persistent one.

use foldhash::HashSet;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Text;

const EBS: &str = "ebs.csi.aws.com";
const GCE: &str = "pd.csi.storage.gke.io";
const AZURE: &str = "disk.csi.azure.com";
const CINDER: &str = "cinder.csi.openstack.org";
const PORTWORX: &str = "pxd.portworx.com";

/// One volume, as a CSI driver's limit counts it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attachable {
    /// The CSI driver whose limit it counts against.
    pub driver: Text,
    /// Tells it from the driver's other volumes.
    pub handle: Text,
}

/// The CSI driver that does the work of a StorageClass's provisioner.
pub(crate) fn driver_of(provisioner: &Text) -> Text {
    match provisioner.strip_prefix("kubernetes.io/") {
        Some("aws-ebs") => EBS.into(),
        Some("gce-pd") => GCE.into(),
        Some("azure-disk") => AZURE.into(),
        Some("cinder") => CINDER.into(),
        Some("portworx-volume") => PORTWORX.into(),
        _ => provisioner.clone(),
    }
}

/// A disk that pods on one node can share only if all of them say so.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Disk {
    /// Tells it from other disks.
    pub id: Text,
    /// Other pods that only read it may be on the same node.
    pub shareable: bool,
}

/// A pod's use of a PersistentVolumeClaim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClaimUse {
    /// The claim's name.
    pub name: Text,
    /// The claim is made for this very pod, by the ephemeral volume controller.
    pub ephemeral: bool,
}

/// Those of a pod's volumes that bear on where it can go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodVolumes {
    /// The claims that it mounts.
    pub claims: Vec<ClaimUse>,
    /// The disks that it names itself.
    pub disks: Vec<Disk>,
    /// Those of its inline volumes that count against a node's limit.
    pub attachables: Vec<Attachable>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Source {
    name: String,
    persistent_volume_claim: Option<Box<Details>>,
    ephemeral: Option<IgnoredAny>,
    csi: Option<Box<Details>>,
    aws_elastic_block_store: Option<Box<Details>>,
    gce_persistent_disk: Option<Box<Details>>,
    azure_disk: Option<Box<Details>>,
    cinder: Option<Box<Details>>,
    portworx_volume: Option<Box<Details>>,
    iscsi: Option<Box<Details>>,
    rbd: Option<Box<Details>>,
}

/// Each kind of source has its own word for what names it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    #[serde(alias = "claimName", alias = "volumeHandle", alias = "volumeID", alias = "pdName")]
    #[serde(alias = "diskURI", alias = "iqn", alias = "image")]
    id: String,
    driver: String,
    pool: String,
    monitors: Vec<String>,
    read_only: bool,
}

impl Source {
    pub(super) fn attachable(&self) -> Option<Attachable> {
        // An inline CSI volume has no handle, and is not attached.
        let csi = self.csi.as_ref().filter(|csi| !csi.id.is_empty()).map(|csi| (csi.driver.as_str(), csi));
        let migrated = [
            (EBS, &self.aws_elastic_block_store),
            (GCE, &self.gce_persistent_disk),
            (AZURE, &self.azure_disk),
            (CINDER, &self.cinder),
            (PORTWORX, &self.portworx_volume),
        ];
        let (driver, details) = csi
            .or_else(|| migrated.into_iter().find_map(|(driver, source)| Some((driver, source.as_ref()?))))?;
        Some(Attachable { driver: driver.into(), handle: details.id.as_str().into() })
    }

    /// The in-tree plugin and its CSI driver's zone label, if moving to the driver changes the volume's affinity.
    pub(super) fn migration(&self) -> Option<(&'static str, &'static str)> {
        let plugins = [
            (&self.aws_elastic_block_store, "kubernetes.io/aws-ebs", "topology.ebs.csi.aws.com/zone"),
            (&self.gce_persistent_disk, "kubernetes.io/gce-pd", "topology.gke.io/zone"),
            (&self.cinder, "kubernetes.io/cinder", "topology.cinder.csi.openstack.org/zone"),
        ];
        let (_, plugin, zone_label) = plugins.into_iter().find(|(source, ..)| source.is_some())?;
        Some((plugin, zone_label))
    }

    fn disks(&self) -> impl Iterator<Item = Disk> {
        let disk = |place: &str, details: &Details, may_share: bool| Disk {
            id: format!("{place} {} {}", details.pool, details.id).as_str().into(),
            shareable: may_share && details.read_only,
        };
        let kinds = [
            ("ebs", &self.aws_elastic_block_store, false),
            ("gce", &self.gce_persistent_disk, true),
            ("iscsi", &self.iscsi, true),
        ];
        let simple = kinds
            .into_iter()
            .filter_map(move |(kind, source, may_share)| Some(disk(kind, source.as_ref()?, may_share)));
        simple.chain(
            self.rbd
                .iter()
                .flat_map(move |rbd| rbd.monitors.iter().map(move |monitor| disk(monitor, rbd, true))),
        )
    }
}

impl PodVolumes {
    pub(super) fn of(pod: &str, sources: &[Source]) -> Self {
        let mut volumes = Self::default();
        let mut seen = HashSet::default();
        for source in sources {
            let named = source.persistent_volume_claim.as_ref().map(|claim| (claim.id.clone(), false));
            let claim = named.or_else(|| source.ephemeral.map(|_| (format!("{pod}-{}", source.name), true)));
            let claim = claim.map(|(name, ephemeral)| ClaimUse { name: name.as_str().into(), ephemeral });
            volumes.claims.extend(claim.filter(|claim| seen.insert(claim.clone())));
            volumes.disks.extend(source.disks());
            volumes.attachables.extend(source.attachable());
        }
        volumes.claims.shrink_to_fit();
        volumes
    }
}
