//! Whether the allocations in a cluster are valid. It shares no code with the scheduler, and must pass stock's too.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use podpath_objects::json::{items, text};
use serde_json::Value;

use super::Coverage;
use super::random_devices::{SELECTORS, gibibytes};

/// A device, and the spec of its slice.
type Listed<'a> = (&'a Value, &'a Value);

pub(super) struct Validity<'a> {
    devices: Vec<Listed<'a>>,
    is_stocks: bool,
    /// By pool and device: the GiB that shares take, or none if a claim has it whole.
    held: BTreeMap<(&'a str, &'a str), Option<u64>>,
}

fn reaches(slice: &Value, node: &Value) -> bool {
    slice["allNodes"] == true
        || slice["nodeName"] == node["metadata"]["name"]
        || (slice["nodeSelector"].is_object() && node["metadata"]["labels"]["rack"] == "0")
}

fn is_selected(option: &Value, (device, slice): &Listed) -> bool {
    let Some(expression) = option["selectors"][0]["cel"]["expression"].as_str() else { return true };
    let expression = expression.replace(text(&slice["driver"]), "D");
    SELECTORS.iter().any(|(known, holds)| *known == expression && holds(device))
}

impl<'a> Validity<'a> {
    pub(super) fn of(slices: &'a [Value], is_stocks: bool) -> Self {
        let newest = slices.iter().map(|slice| &slice["spec"]).filter(|spec| spec["pool"]["generation"] == 2);
        let devices =
            newest.flat_map(|spec| items(&spec["devices"]).map(move |device| (device, spec))).collect();
        Self { devices, is_stocks, held: BTreeMap::new() }
    }

    /// For the claim of a pod that is bound to `node`.
    pub(super) fn check(&mut self, claim: &'a Value, node: &Value, coverage: &mut Coverage) -> Result<()> {
        let spec = &claim["spec"]["devices"];
        let allocation = &claim["status"]["allocation"];
        ensure!(
            claim["metadata"]["finalizers"][0] == "resource.kubernetes.io/delete-protection",
            "no finalizer"
        );
        let mut given = Vec::new();
        for request in items(&spec["requests"]) {
            let name = text(&request["name"]);
            let is_its = |result: &&Value| text(&result["request"]).split('/').next() == Some(name);
            let results: Vec<_> = items(&allocation["devices"]["results"]).filter(is_its).collect();
            let served = &results.first().context("a request has no device")?["request"];
            let option = match text(served).split_once('/') {
                Some((_, sub)) => {
                    items(&request["firstAvailable"]).find(|it| it["name"] == sub).context("no option")?
                }
                None => &request["exactly"],
            };
            let matching =
                self.devices.iter().filter(|it| reaches(it.1, node) && is_selected(option, it)).count();
            let count = option["count"].as_u64().map_or(matching, |count| count as usize);
            let distinct =
                BTreeSet::from_iter(results.iter().map(|it| (text(&it["pool"]), text(&it["device"]))));
            ensure!(
                results.len() == count && distinct.len() == count,
                "{name} has {} of {count}",
                distinct.len()
            );
            for result in results {
                ensure!(result["request"] == *served, "{name} has two options");
                given.push((name, self.check_device(option, result, node, coverage)?));
            }
            coverage.note(if served == name { text(&option["allocationMode"]) } else { "firstAvailable" });
        }
        for constraint in items(&spec["constraints"]) {
            let bound = given.iter().filter(|(name, _)| constraint["requests"].is_null() || *name == "a");
            let values = BTreeSet::from_iter(
                bound.map(|(_, (device, _))| device["attributes"]["numa"]["int"].as_u64()),
            );
            ensure!(values.len() == 1 && !values.contains(&None), "matchAttribute is broken");
            coverage.note("matchAttribute");
            if given.iter().any(|(name, (device, _))| *name == "a" && device["consumesCounters"].is_array()) {
                coverage.note("an aligned partition");
            }
        }
        let configs = |source: &str| {
            let of_source =
                items(&allocation["devices"]["config"]).filter(|config| config["source"] == source);
            Vec::from_iter(of_source.map(|config| &config["opaque"]))
        };
        ensure!(
            configs("FromClaim") == Vec::from_iter(items(&spec["config"]).map(|it| &it["opaque"])),
            "config is lost"
        );
        ensure!(
            configs("FromClass").first().is_some_and(|it| it["parameters"]["of"] == "class"),
            "class config is lost"
        );

        let term = &allocation["nodeSelector"]["nodeSelectorTerms"][0];
        let has = |field: &str| given.iter().any(|(_, (_, slice))| !slice[field].is_null());
        if has("nodeName") {
            ensure!(
                term["matchFields"][0]["values"][0] == node["metadata"]["name"],
                "it is not tied to its node"
            );
        } else {
            ensure!(
                (term["matchExpressions"][0]["key"] == "rack") == has("nodeSelector"),
                "its nodes are wrong"
            );
            ensure!(term["matchFields"].is_null(), "it is tied to a node");
            coverage.note("a pool that spans nodes");
        }
        Ok(())
    }

    fn check_device(
        &mut self,
        option: &Value,
        result: &'a Value,
        node: &Value,
        coverage: &mut Coverage,
    ) -> Result<Listed<'a>> {
        let key = (text(&result["pool"]), text(&result["device"]));
        let is_it = |(device, slice): &&Listed| slice["pool"]["name"] == key.0 && device["name"] == key.1;
        let listed @ (device, slice) = *self.devices.iter().find(is_it).context("no such device")?;
        ensure!(reaches(slice, node) && is_selected(option, &listed), "{key:?} does not suit");
        if let Some(taint) = device["taints"].get(0) {
            let toleration = option["tolerations"].get(0).context("a taint is not tolerated")?;
            ensure!(
                toleration["effect"].is_null() || toleration["effect"] == taint["effect"],
                "a taint is not tolerated"
            );
            // Stock 1.34 leaves them out, and the pod is then evicted for a taint that it tolerates.
            let is_excused = self.is_stocks && result["tolerations"].is_null();
            ensure!(
                is_excused || result["tolerations"] == option["tolerations"],
                "the tolerations are not passed on"
            );
            coverage.note("a tolerated taint");
        }
        ensure!(
            (result["adminAccess"] == true) == (option["adminAccess"] == true),
            "admin access is not as asked"
        );
        if option["adminAccess"] == true {
            coverage.note("adminAccess");
            return Ok(listed);
        }
        let memory = &device["capacity"]["memory"];
        let asked = option["capacity"]["requests"].get("memory").map(gibibytes);
        ensure!(asked.unwrap_or(0) <= gibibytes(&memory["value"]), "{key:?} is too small");
        if device["allowMultipleAllocations"] == true {
            let expected = match memory["requestPolicy"].is_object() {
                true => asked.map_or(4, |asked| asked.next_multiple_of(2)),
                false => asked.unwrap_or(gibibytes(&memory["value"])),
            };
            ensure!(
                gibibytes(&result["consumedCapacity"]["memory"]) == expected && result["shareID"].is_string()
            );
            let taken = self.held.entry(key).or_default().get_or_insert(0);
            *taken += expected;
            ensure!(*taken <= gibibytes(&memory["value"]), "{key:?} is overcommitted");
            coverage.note("a share");
        } else {
            ensure!(self.held.insert(key, None).is_none(), "{key:?} is given twice");
        }
        if let Some(set) = slice["sharedCounters"].get(0) {
            let is_held = |(device, slice): &&Listed| {
                slice["pool"]["name"] == key.0 && self.held.contains_key(&(key.0, text(&device["name"])))
            };
            let drawn = |(device, _): &Listed| {
                gibibytes(&device["consumesCounters"][0]["counters"]["memory"]["value"])
            };
            let total: u64 = self.devices.iter().filter(is_held).map(drawn).sum();
            ensure!(
                total <= gibibytes(&set["counters"]["memory"]["value"]),
                "the counters of {} are overdrawn",
                key.0
            );
            coverage.note("a partition");
            if device["taints"].is_array() {
                coverage.note("a tainted partition");
            }
        }
        Ok(listed)
    }
}
