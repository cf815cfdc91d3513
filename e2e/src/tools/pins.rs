//! Which version of each tool the local cluster runs.

/// conda-forge's linux-64 packages, each with its SHA-256.
pub(super) const CONDA_PACKAGES: &[(&str, &str)] = &[
    (
        "kubernetes-server-1.34.3-h6950dcc_0.conda",
        "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    ),
    (
        "kubernetes-node-1.34.3-h6950dcc_0.conda",
        "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
    ),
    (
        "kubernetes-client-1.34.3-h6950dcc_0.conda",
        "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    ),
    (
        "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    ),
    (
        "cargo-deny-0.19.0-hb17b654_0.conda",
        "2fde7b941f0dbffabd1bbf73bd28bc7f68b122b3aa096fb8da26feca76000ce8",
    ),
    (
        "actionlint-1.7.12-h8bc977c_0.conda",
        "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
    ),
    ("runc-1.4.1-hc050d84_0.conda", "6966bf948a415cb97c4858720245dfe7083d9ecbd3a5260671bb65f92c891250"),
    ("cni-1.0.1-ha975731_1.tar.bz2", "4d83a78ca08a6e40f48bc2d93cc8646959e175bd21b97dc055e44558605a3984"),
    (
        "cni-plugins-1.3.0-ha8f183a_0.conda",
        "0bc7985c802700112d0e6de90bebf300518a7bf68d2767b5654ce7f90bc98245",
    ),
];

/// The control planes that `PODPATH_KUBERNETES` can choose instead, for clusters with no nodes.
pub(super) const OLDER_SERVERS: &[(&str, (&str, &str))] = &[
    (
        "1.31",
        (
            "kubernetes-server-1.31.4-h6d84b8b_0.conda",
            "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8",
        ),
    ),
    (
        "1.33",
        (
            "kubernetes-server-1.33.4-hc050d84_0.conda",
            "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
        ),
    ),
];

/// The chart must suit this one too. Only its program is kept, as `helm3`.
pub(super) const HELM_3: (&str, &str) = (
    "kubernetes-helm-3.19.0-h519d9b9_0.conda",
    "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
);

/// Debian removes a package's file when it ships a fix, so its packages are pinned by release and by
/// upstream version, and checked against the release's index.
pub(super) const DEBIAN_RELEASE: &str = "trixie";
pub(super) const DEBIAN_VERSIONS: &[(&str, &str)] =
    &[("containerd", "1.7.24"), ("etcd-server", "3.5.16"), ("nginx", "1.26.3"), ("prometheus", "2.53.3")];

/// Where `PODPATH_CONTAINERD=2` takes it from. This release is still being made, so any 2.x will do.
pub(super) const CONTAINERD_2_RELEASE: &str = "forky";

/// A node's file system, before the libraries that these need are added.
pub(super) const NODE_PACKAGES: &[&str] =
    &["busybox", "containerd", "etcd-server", "iproute2", "iptables", "libseccomp2", "mount", "nftables"];

/// Links that the packages' install scripts would have made.
pub(super) const NODE_LINKS: &[(&str, &str)] = &[
    ("usr/sbin/iptables", "xtables-nft-multi"),
    ("usr/sbin/iptables-restore", "xtables-nft-multi"),
    ("usr/sbin/iptables-save", "xtables-nft-multi"),
    ("usr/sbin/ip6tables", "xtables-nft-multi"),
    ("usr/sbin/ip6tables-restore", "xtables-nft-multi"),
    ("usr/sbin/ip6tables-save", "xtables-nft-multi"),
];
