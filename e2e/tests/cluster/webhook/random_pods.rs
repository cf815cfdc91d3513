//! Seeded pods that touch every field that the Pod Security Standards read.

use fastrand::Rng;
use serde_json::{Value, json};

const SYSCTLS: [&str; 6] = [
    "kernel.msgmax",
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_rmem",
    "kernel.sem",
];

struct Maker {
    random: Rng,
    /// In a hundred: how often a field departs from what restricted wants.
    sloppiness: u8,
}

impl Maker {
    fn strays(&mut self) -> bool {
        self.random.u8(..100) < self.sloppiness
    }

    /// Mostly the first of `values`.
    fn pick(&mut self, values: Value) -> Value {
        let count = values.as_array().map_or(0, Vec::len);
        values[if self.strays() { self.random.usize(..count) } else { 0 }].clone()
    }

    fn profile(&mut self) -> Value {
        self.pick(json!([null, {"type": "RuntimeDefault"}, {"type": "Unconfined"}, {"type": "Localhost", "localhostProfile": "p"}]))
    }

    /// The fields that a pod and a container both have.
    fn shared_context(&mut self, linux: bool) -> Value {
        let mut context = json!({"runAsNonRoot": self.pick(json!([null, true, false]))});
        if linux {
            context["runAsUser"] = self.pick(json!([null, 0, 1000]));
            context["seccompProfile"] = self.profile();
            context["appArmorProfile"] = self.profile();
            context["seLinuxOptions"] = self.pick(json!([
                null, {"type": "container_t"}, {"type": "container_engine_t"}, {"type": "spc_t", "user": "u"}, {"role": "r"}, {"level": "s0"},
            ]));
        }
        context
    }

    fn container(&mut self, name: &str, linux: bool, is_init: bool) -> Value {
        let mut context = self.shared_context(linux);
        if linux {
            context["privileged"] = self.pick(json!([null, true, false]));
            let escalation = self.pick(json!([false, null, true]));
            context["allowPrivilegeEscalation"] =
                if context["privileged"] == true { Value::Null } else { escalation };
            context["procMount"] = self.pick(json!([null, "Default", "Unmasked"]));
            context["capabilities"] = json!({
                "drop": self.pick(json!([["ALL"], null, ["NET_RAW"], ["all"], ["CHOWN", "ALL"]])),
                "add": self.pick(json!([null, ["NET_BIND_SERVICE"], ["CHOWN", "KILL"], ["NET_ADMIN", "BPF"], ["CAP_CHOWN"]])),
            });
        }
        let mut container = json!({"name": name, "image": "image", "securityContext": context});
        if self.strays() {
            let port = self.random.u16(1..20000);
            container["ports"] =
                json!([{"containerPort": port, "hostPort": if self.random.bool() { port } else { 0 }}]);
        }
        for place in ["livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop"] {
            if !is_init && self.strays() && self.random.u8(..3) == 0 {
                let action = if self.random.bool() { "httpGet" } else { "tcpSocket" };
                let handler =
                    json!({action: {"port": 1, "host": self.random.choice(["", "a.example", "b.example"])}});
                *(if place.ends_with("Probe") {
                    &mut container[place]
                } else {
                    &mut container["lifecycle"][place]
                }) = handler;
            }
        }
        container
    }

    fn volume(&mut self, name: &str) -> Value {
        let mut volume = self.pick(json!([
            {"emptyDir": {}}, {"hostPath": {"path": "/"}}, {"hostPath": {"path": "/a"}}, {"nfs": {"server": "s", "path": "/"}},
            {"configMap": {"name": "c"}}, {"csi": {"driver": "d"}}, {"secret": {"secretName": "s"}},
            {"iscsi": {"targetPortal": "p", "iqn": "iqn.2001-04.com.example:a", "lun": 0}}, {"persistentVolumeClaim": {"claimName": "c"}},
        ]));
        volume["name"] = name.into();
        volume
    }
}

pub(crate) fn pod(seed: u64) -> Value {
    let mut random = Rng::with_seed(seed);
    let linux = random.u8(..10) > 0;
    let sloppiness = [2, 8, 25, 60][random.usize(..4)];
    let containers = random.usize(1..=3);
    let inits = random.usize(..=1);
    let mut maker = Maker { random, sloppiness };
    let mut context = maker.shared_context(linux);
    if !maker.strays() {
        context["runAsNonRoot"] = true.into();
        context["seccompProfile"] = json!(linux.then(|| json!({"type": "RuntimeDefault"})));
    }
    let mut spec = json!({
        "securityContext": context,
        "containers": Value::from_iter(["z", "a", "m"][..containers].iter().map(|name| maker.container(name, linux, false))),
        "initContainers": Value::from_iter(["init"][..inits].iter().map(|name| maker.container(name, linux, true))),
        "volumes": [maker.volume("v2"), maker.volume("v1")],
    });
    if !linux {
        spec["os"] = json!({"name": "windows"});
        if maker.strays() {
            spec["hostNetwork"] = true.into();
            spec["securityContext"]["windowsOptions"] = json!({"hostProcess": true});
        }
    } else if spec.to_string().contains("Unmasked") {
        spec["hostUsers"] = false.into();
    } else if maker.strays() {
        for field in ["hostNetwork", "hostPID", "hostIPC"] {
            spec[field] = maker.random.bool().into();
        }
    } else {
        let sysctls = SYSCTLS.iter().filter(|_| maker.strays());
        spec["securityContext"]["sysctls"] =
            sysctls.map(|name| json!({"name": name, "value": "1"})).collect();
    }
    // Annotations must agree with the fields that replaced them.
    let mut annotations = json!({});
    let is_unset = |field: &str| {
        [&spec["securityContext"], &spec["containers"][0]["securityContext"]]
            .iter()
            .all(|one| one[field].is_null())
    };
    for (field, key) in [
        ("appArmorProfile", "container.apparmor.security.beta.kubernetes.io/z"),
        ("seccompProfile", "container.seccomp.security.alpha.kubernetes.io/z"),
        ("seccompProfile", "seccomp.security.alpha.kubernetes.io/pod"),
    ] {
        if linux && is_unset(field) && maker.strays() {
            annotations[key] = json!(maker.random.choice(["unconfined", "runtime/default", "localhost/p"]));
        }
    }
    json!({"metadata": {"name": "pod", "annotations": annotations}, "spec": spec})
}
