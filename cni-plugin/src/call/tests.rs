use serde_json::json;

use super::*;

const VARIABLES: [(&str, &str); 4] = [
    ("CNI_COMMAND", "ADD"),
    ("CNI_CONTAINERID", "abc"),
    ("CNI_IFNAME", "eth0"),
    ("CNI_NETNS", "/nonexistent"),
];

fn config() -> Value {
    json!({
        "cniVersion": "1.0.0", "name": "pods", "bridge": "cni0", "mtu": 1400, "dns": {"nameservers": ["10.0.0.1"]},
        "ipam": {
            "type": "host-local",
            "ranges": [[{"subnet": "10.0.0.0/24", "rangeStart": "10.0.0.5", "gateway": "10.0.0.1"}], [{"subnet": "fd00::/64"}]],
            "routes": [{"dst": "0.0.0.0/0", "gw": "10.0.0.1"}],
        },
        "runtimeConfig": {
            "mac": "02:00:00:00:00:01", "ips": ["10.0.0.9/24"],
            "portMappings": [{"HostPort": 80, "ContainerPort": 80, "Protocol": "tcp", "HostIP": ""}],
        },
        "prevResult": {"interfaces": [{"name": "eth0"}], "ips": [{"address": "10.0.0.9/24", "interface": 0}]},
    })
}

fn read(program: &str, set: (&str, &str), config: &[u8]) -> Result<Call, Value> {
    let variable = |name: &str| {
        [set].iter().chain(&VARIABLES).find(|(key, _)| *key == name).map(|(_, it)| it.to_string())
    };
    Call::read(program, variable, config)
}

#[test]
fn a_bad_call_is_refused_with_its_code_and_cause() {
    let with = |key: &str, value: Value| {
        let mut config = config();
        config[key] = value;
        config.to_string()
    };
    let plain = config().to_string();
    let nothing = ("", "");
    let port = |mapping| with("runtimeConfig", json!({"portMappings": [mapping]}));
    for (program, variable, config, code, cause) in [
        ("bridge", ("CNI_COMMAND", "MOVE"), plain.clone(), 4, "MOVE"),
        ("bridge", ("CNI_COMMAND", "CHECK"), with("cniVersion", json!("0.3.1")), 1, "0.4.0"),
        ("bridge", ("CNI_COMMAND", "GC"), plain.clone(), 1, "1.1.0"),
        ("bridge", ("CNI_COMMAND", "GC"), with("cniVersion", json!("1.1.0")), 7, "valid-attachments"),
        ("bridge", ("CNI_IFNAME", "a/b"), plain.clone(), 4, "CNI_IFNAME"),
        ("bridge", ("CNI_CONTAINERID", "../a"), plain.clone(), 4, "CNI_CONTAINERID"),
        ("bridge", ("CNI_ARGS", "K8S_POD_NAME=a"), plain.clone(), 4, "K8S_POD_NAME"),
        ("bridge", ("CNI_ARGS", "IP=a=b"), plain.clone(), 4, "CNI_ARGS"),
        ("bridge", ("CNI_ARGS", "IP=10.9.9.9"), plain.clone(), 7, "10.9.9.9"),
        ("bridge", nothing, "{".to_owned(), 6, "not JSON"),
        ("bridge", nothing, " ".repeat(17 << 20), 7, "16 MiB"),
        ("bridge", nothing, with("cniVersion", json!("9.0.0")), 1, "9.0.0"),
        ("bridge", nothing, with("name", json!("../etc")), 7, "../etc"),
        ("bridge", nothing, with("bridge", json!("../all")), 7, "../all"),
        ("bridge", nothing, with("VLAN", json!(5)), 2, "vlan"),
        ("bridge", nothing, with("ipam", json!({"type": "../../bin/sh"})), 7, "ipam.type"),
        ("bridge", nothing, with("runtimeConfig", json!({"mac": "02:00"})), 7, "02:00"),
        ("portmap", nothing, with("conditionsV4", json!(["-m", "mark"])), 2, "conditionsV4"),
        ("portmap", nothing, with("prevResult", json!(null)), 7, "prevResult"),
        ("portmap", nothing, port(json!({"hostPort": 0, "containerPort": 1})), 7, "nonzero"),
        (
            "portmap",
            nothing,
            port(json!({"hostPort": 1, "containerPort": 1, "protocol": "tcp; flush"})),
            7,
            "tcp; flush",
        ),
    ] {
        let error =
            read(program, variable, config.as_bytes()).err().unwrap_or_else(|| panic!("{cause} was taken"));
        assert!(error["code"] == code && error["msg"].as_str().unwrap().contains(cause), "{cause}: {error}");
    }
}

#[test]
fn a_config_as_people_save_it_is_taken() {
    let saved = format!("\u{feff}{:#}\n", config()).replace('\n', "\r\n");
    assert_eq!(read("podpath-cni", ("CNI_ARGS", "IgnoreUnknown=1;A=b;"), saved.as_bytes()).err(), None);
}

#[test]
fn version_answers_in_the_version_asked() {
    for (input, expected) in [(r#"{"cniVersion": "0.4.0"}"#, "0.4.0"), ("", "1.1.0")] {
        let answer = read("noop", ("CNI_COMMAND", "VERSION"), input.as_bytes())
            .and_then(Call::perform)
            .unwrap()
            .unwrap();
        assert_eq!(
            (&answer["cniVersion"], answer["supportedVersions"].as_array().unwrap().len()),
            (&json!(expected), 7)
        );
    }
}

fn mangle(value: &mut Value, random: &mut fastrand::Rng) {
    let odd = json!([
        null,
        -1,
        4294967296u64,
        "",
        "::/0",
        "0.0.0.0/0",
        "255.255.255.252/30",
        "ffff::/16",
        "é/",
        [],
        [[]],
        {},
        true
    ]);
    match value {
        _ if random.u8(..25) == 0 => *value = odd[random.usize(..13)].clone(),
        Value::Object(fields) => fields.values_mut().for_each(|field| mangle(field, random)),
        Value::Array(items) => items.iter_mut().for_each(|item| mangle(item, random)),
        _ => {}
    }
}

#[test]
fn any_config_and_arguments_are_taken_or_refused_with_a_code_of_the_specification() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut taken = 0;
    for _ in 0..3000 {
        let mut config = config();
        mangle(&mut config, &mut random);
        let pieces = ["IP", "MAC", "=", ";", "IgnoreUnknown=1;", "fd00::7", ",", "é"];
        let arguments: String =
            (0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match read("podpath-cni", ("CNI_ARGS", &arguments), config.to_string().as_bytes()) {
            Ok(_) => taken += 1,
            Err(error) => assert!((1..=7).any(|code| error["code"] == code), "{error}"),
        }
    }
    assert!((100..2900).contains(&taken), "{taken}");
}
