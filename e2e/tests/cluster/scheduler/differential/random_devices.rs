//! Seeded random devices and claims. They are few enough for stock's search to end.

use fastrand::Rng;
use podpath_e2e::devices::{self, selecting};
use podpath_e2e::scheduling::merged;
use serde_json::{Value, json};

pub(super) const NODES: usize = 6;

type Meaning = fn(&Value) -> bool;

/// Each selector with what it means of a device's JSON. `D` stands for the driver.
pub(super) const SELECTORS: [(&str, Meaning); 7] = [
    ("'other.example.com' in device.attributes", |it| !it["attributes"]["other.example.com/fast"].is_null()),
    ("device.attributes['D'].model == 'big'", |it| it["attributes"]["model"]["string"] == "big"),
    ("device.attributes['D'].model != 'big'", |it| it["attributes"]["model"]["string"] != "big"),
    ("device.capacity['D'].memory.compareTo(quantity('16Gi')) >= 0", |it| {
        gibibytes(&it["capacity"]["memory"]["value"]) >= 16
    }),
    ("cel.bind(a, device.attributes['D'], has(a.numa) && a.numa < 1)", |it| {
        it["attributes"]["numa"]["int"] == 0
    }),
    ("device.attributes['D'].firmware.isGreaterThan(semver('1.9.0'))", |it| {
        it["attributes"]["firmware"]["version"] == "1.10.0"
    }),
    ("!('fast' in device.attributes['other.example.com'])", |it| {
        it["attributes"]["other.example.com/fast"].is_null()
    }),
];

pub(super) fn gibibytes(quantity: &Value) -> u64 {
    quantity
        .as_str()
        .and_then(|text| text.strip_suffix("Gi")?.parse().ok())
        .unwrap_or_else(|| panic!("{quantity}"))
}

pub(super) struct RandomDevices {
    pub rng: Rng,
    pub driver: String,
    /// With taints or partitions.
    pub is_gated: bool,
    pub has_partitions: bool,
    /// Stock 1.34 keeps a device's counters drawn when a taint or a constraint then refuses it, and so misses fits.
    /// So its partitions come with neither.
    pub is_for_stock: bool,
    /// With consumable capacity on, stock 1.34 looks a device up by its place in the request, not in the slice, and
    /// may panic. So it is on only here, where each slice has one device and each request asks for one.
    pub has_shares: bool,
}

impl RandomDevices {
    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    /// Whether there may be taints and constraints.
    fn may_restrict(&self) -> bool {
        !(self.has_partitions && self.is_for_stock)
    }

    fn config(&self, of: &str) -> Value {
        json!({"opaque": {"driver": self.driver, "parameters": {"of": of, "nested": [1, {"a": null}]}}})
    }

    pub(super) fn class(&self) -> Value {
        merged(devices::class(&self.driver), json!({"spec": {"config": [self.config("class")]}}))
    }

    fn device(&mut self, has_counters: bool) -> Value {
        let mut attributes = json!({
            "model": {"string": self.pick(&["big", "small"])},
            "firmware": {"version": self.pick(&["1.2.0", "1.10.0"])},
        });
        if !self.one_in(5) {
            attributes["numa"] = json!({"int": self.rng.u8(..3)});
        }
        if self.one_in(4) {
            attributes["other.example.com/fast"] = json!({"bool": true});
        }
        let mut device =
            json!({"attributes": attributes, "capacity": {"memory": {"value": self.pick(&["8Gi", "16Gi"])}}});
        if self.is_gated && self.may_restrict() && self.one_in(5) {
            device["taints"] = json!([{"key": "sick", "effect": self.pick(&["NoSchedule", "NoExecute"])}]);
        }
        if has_counters {
            let memory = json!({"value": self.pick(&["4Gi", "8Gi", "12Gi"])});
            device["consumesCounters"] = json!([{"counterSet": "card", "counters": {"memory": memory}}]);
        } else if self.has_shares && !self.one_in(4) {
            device["allowMultipleAllocations"] = json!(true);
            if self.rng.bool() {
                let policy = json!({"default": "4Gi", "validRange": {"min": "2Gi", "step": "2Gi"}});
                device["capacity"]["memory"]["requestPolicy"] = policy;
            }
        }
        device
    }

    fn slice(&mut self, pool: &str, most: usize) -> Value {
        let most = if self.has_shares { 1 } else { most };
        let has_counters = self.has_partitions && pool.starts_with("node") && self.rng.bool();
        let listed: Vec<_> = (0..self.rng.usize(1..=most)).map(|_| self.device(has_counters)).collect();
        let mut slice = devices::slice(&self.driver, pool, listed);
        slice["spec"]["pool"]["generation"] = json!(2);
        if has_counters {
            slice["spec"]["sharedCounters"] =
                json!([{"name": "card", "counters": {"memory": {"value": "20Gi"}}}]);
        }
        slice
    }

    /// A pool for each node, some with a slice that is outdated, and one for a rack and one for all.
    pub(super) fn slices(&mut self) -> Vec<Value> {
        let mut slices = Vec::new();
        for node in (0..NODES).map(|index| format!("node-{index}")) {
            slices.push(self.slice(&node, 6));
            if self.one_in(3) {
                let outdated = json!({"metadata": {"name": format!("old.{node}.{}", self.driver)}, "spec": {"pool": {"generation": 1}}});
                slices.push(merged(self.slice(&node, 6), outdated));
            }
        }
        let in_rack = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["0"]}]}]});
        slices.push(merged(
            self.slice("rack", 2),
            json!({"spec": {"nodeName": null, "nodeSelector": in_rack}}),
        ));
        slices.push(merged(self.slice("all", 1), json!({"spec": {"nodeName": null, "allNodes": true}})));
        slices
    }

    fn option(&mut self, may_be_all: bool) -> Value {
        let mut option = json!({"deviceClassName": self.driver});
        let is_all = may_be_all && !self.has_shares && self.one_in(5);
        if is_all {
            option["allocationMode"] = json!("All");
        } else {
            option["count"] = json!(if self.has_shares { 1 } else { self.pick(&[1, 1, 1, 2, 3]) });
        }
        if is_all || self.rng.bool() {
            option["selectors"] =
                selecting(&self.pick(&SELECTORS).0.replace("'D'", &format!("'{}'", self.driver)));
        }
        if self.is_gated && self.one_in(3) {
            option["tolerations"] =
                json!([{"key": "sick", "operator": "Exists", "effect": self.pick(&["", "NoSchedule"])}]);
        }
        if self.has_shares && self.rng.bool() {
            option["capacity"] = json!({"requests": {"memory": self.pick(&["3Gi", "6Gi", "12Gi"])}});
        }
        option
    }

    pub(super) fn claim_spec(&mut self) -> Value {
        // Stock has admin access draw on counters and shares, against the API's word.
        if !self.is_gated && self.one_in(10) {
            let option = merged(self.option(true), json!({"adminAccess": true}));
            return devices::asking(&self.driver, option);
        }
        // With `All`, stock 1.34 fails the pod on every node if one breaks a constraint, and gives an option of
        // `firstAvailable` too few devices.
        let is_aligned = self.may_restrict() && self.one_in(3);
        let mut requests = Vec::new();
        for name in &["a", "b"][..self.pick(&[1, 1, 2])] {
            requests.push(if self.one_in(4) {
                let options = ["x", "y"].map(|name| merged(self.option(false), json!({"name": name})));
                json!({"name": name, "firstAvailable": options})
            } else {
                json!({"name": name, "exactly": self.option(!is_aligned)})
            });
        }
        let mut devices = json!({"requests": requests});
        if is_aligned {
            let of = if self.rng.bool() { json!(["a"]) } else { json!([]) };
            devices["constraints"] =
                json!([{"requests": of, "matchAttribute": format!("{}/numa", self.driver)}]);
        }
        if self.one_in(3) {
            devices["config"] = json!([merged(self.config("claim"), json!({"requests": ["a"]}))]);
        }
        json!({"devices": devices})
    }
}
