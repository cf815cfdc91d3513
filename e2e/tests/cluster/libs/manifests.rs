//! Manifests in many spellings, read by kubectl and by the reader of `check` and `fit`.

use std::process::Command;

use anyhow::Result;
use podpath_e2e::tools::Tools;
use podpath_manifests::MANIFESTS_MIB;
use serde_json::Value;

const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n";

/// Each is tried as a value, as an item and as a key.
const SCALARS: &str = "y Y yes Yes YES n N no NO on On off OFF true True FALSE 'yes' \"on\" \
    0 -0 +1 007 0644 0o17 08 089 0x1F -0x1f 0b101 1_000 9223372036854775807 -9223372036854775808 \
    30.0 1.5 1.10 .5 5. 1e3 1E+3 12e4 1.2.3 1,5 12:30 190:20:30 100m 1Gi 50% \
    inf nan NaN Infinity e1 0x 0xg + . = 2001-12-14 2001-12-14T21:59:43Z 2001-1-2 a#b a:b <a> é \
    \"\\u00e9\\x41\\t\\e\\_\\U0001F600\" 'it''s'";

/// What kubectl reads otherwise, and the YAML library has no option for. `docs/options.md` lists them.
const KNOWN_DIFFERENCES: [&str; 2] = ["a: tRuE\n", "1.00068e+09: 1\n"];

const BODIES: &[&str] = &[
    "a: 1\na: 2\n",
    "a: {b: 1}\na: {c: 2}\n",
    "a: {b: 1, b: 2}\n",
    "a:\nb: ~\nc: null\nd: Null\ne: NULL\nf: nULL\n",
    "a: &x {b: 1}\nc: *x\n",
    "a: &x '48e1207'\nc: *x\né: [é, '48e1207']\n",
    "a: \"x\"#comment\né: 'é'#\n",
    "a: [1]#comment\n",
    "---\n\u{feff}apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n",
    "a: &x 1\nb: &x 2\nc: *x\n",
    "a: &x {b: 1, c: 1}\nd: {<<: *x, b: 2}\n",
    "a: &x {b: 1, c: 1}\nd:\n  b: 2\n  <<: *x\n",
    "a: &x {b: 1}\nc: &y {b: 2, e: 2}\nd: {<<: [*x, *y]}\n",
    "a: &x {b: 1}\nc: &y {b: 2, e: 2}\nd:\n  <<: *x\n  <<: *y\n",
    "a: &x {b: 1}\nc: &y {<<: *x, e: 2}\nd: {<<: *y}\n",
    "a: !!str 1\nb: !!int '1'\nc: !!float 1\nd: !!bool yes\ne: !!null ''\n",
    "a: !!binary aGk=\n",
    "a: !Ref b\nc: !Sub {d: 1}\ne: !If [1]\n",
    "a: !!map {b: 1}\nc: !!seq [1]\n",
    "a: !!set {b, c}\n",
    "a: |\n  x\n\n  y\n\nb: >-\n  x\n  y\n\n  z\nc: |+\n  x\n\nd: |2\n    x\n",
    "a: |\n  x",
    "a: |\nb: 1\n",
    "a: |\n  \tx\n",
    "a: |\n  ---\n  x\n",
    "a: x\n  y\n  z\n",
    "a: \"x\ny\"\n",
    "a:\n  b: 'x\n  y'\n",
    "a: \"x\\\n  y\"\n",
    "a: [\n1,\n2,\n]\n",
    "a:\n  b: {\n  c: 1\n}\n",
    "a: {b, c: , \"d\":1}\n",
    "a: {b:1}\n",
    "a: [b: 1, http://c:80/d, -e, --f=g]\n",
    "a:\n- 1\n- - 2\n-\n- b: 1\n  c: 2\n",
    "? a\n: 1\n",
    "a:\t1\nb: 2\t\nc: 3\t# d\n",
    "a: 1\n\t\nb: 2\n",
    "a: 1.00068e+09\nb: [1.00068e+09]\n",
    "a:\n    # comment\n# comment\n  b: 1\n",
    "a   : 1\n",
    "a: x\u{a0}y\nb: \u{a0}\n",
    "a: 1\n...\n",
    "a: {{ b }}\n",
    "a: .inf\n",
    "~: 1\n",
    "a: *nowhere\n",
    "a: b: c\n",
    "a:\n\tb: 1\n",
    "a: @b\n",
];

fn whole_files() -> Vec<Vec<u8>> {
    let json = r#"{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}"#;
    let text = format!("{HEAD}a: |\n  é\n  b\n");
    let utf16 = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    let mut files = vec![
        utf16().flat_map(u16::to_le_bytes).collect(),
        utf16().flat_map(u16::to_be_bytes).collect(),
        [HEAD.as_bytes(), b"# caf\xe9\na: caf\xe9\n"].concat(),
    ];
    let texts = [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("---\n---\n# only a comment\n---\n{HEAD}--- # next\n{HEAD}---   \n"),
        format!("{HEAD}...\n---\n{HEAD}"),
        format!("{HEAD}---\nnull\n---\n{HEAD}"),
        format!("{HEAD}{HEAD}"),
        HEAD.lines().map(|line| format!("   {line}\n")).collect(),
        format!("{json}, \"a\": 30.0, \"b\": 1e3, \"c\": 1, \"c\": 2, \"d\": \"\\/\\ud83d\\ude00\"}}"),
        format!("{json}}}{json}}}\n{json}}}"),
        format!("{json}}}\n---\n{json}}}\n"),
        format!("# comment\n{json}}}"),
        format!("{{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [{json}}}, {json}}}]}}"),
        format!("{HEAD}a: {}{}\n", "[".repeat(90), "]".repeat(90)),
    ];
    files.extend(texts.map(String::into_bytes));
    files
}

/// The objects as kubectl would send them, or none if it refuses the file.
fn by_kubectl(tools: &Tools, file: &[u8]) -> Result<Option<Vec<Value>>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("manifest"), file)?;
    let mut kubectl = Command::new(tools.program("kubectl"));
    kubectl.env_clear().env("HOME", folder.path()).current_dir(&folder);
    // It takes away an annotation that is not there, and so prints what it read, with no apiserver.
    let output = kubectl.args(["annotate", "--local", "-f", "manifest", "-o", "json", "absent-"]).output()?;
    let printed =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?;
    Ok(output.status.success().then_some(printed))
}

/// Says how we read `file` otherwise, if we do. What kubectl refuses, we may take.
fn difference(tools: &Tools, file: &[u8]) -> Result<Option<String>> {
    let ours = podpath_manifests::objects(file);
    let Some(mut theirs) = by_kubectl(tools, file)? else { return Ok(None) };
    for object in &mut theirs {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
    }
    let ours = ours.map(Value::from).map_err(|error| format!("{error:#}"));
    let theirs = Value::from(theirs);
    if ours.as_ref() == Ok(&theirs) {
        return Ok(None);
    }
    let ours = ours.map_or_else(|error| error, |objects| objects.to_string());
    Ok(Some(format!("{:?}\n  kubectl: {theirs}\n  ours:    {ours}", String::from_utf8_lossy(file))))
}

fn assert_read_alike(files: impl IntoIterator<Item = Vec<u8>>) -> Result<()> {
    let tools = Tools::ensure()?;
    assert!(by_kubectl(&tools, HEAD.as_bytes())?.is_some_and(|objects| objects.len() == 1));
    let mut differences = Vec::new();
    for file in files {
        differences.extend(difference(&tools, &file)?);
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

#[test]
fn scalars_are_read_as_kubectl_reads_them() -> Result<()> {
    let file =
        |scalar: &str| format!("{HEAD}value: {scalar}\nitem: [{scalar}]\nkey:\n  {scalar}: 1\n").into_bytes();
    assert_read_alike(SCALARS.split(' ').map(file))
}

#[test]
fn the_differences_that_the_manual_lists_are_still_there() -> Result<()> {
    let tools = Tools::ensure()?;
    for body in KNOWN_DIFFERENCES {
        let file = format!("{HEAD}{body}");
        assert!(difference(&tools, file.as_bytes())?.is_some(), "{body:?} is no longer a difference");
    }
    Ok(())
}

#[test]
fn rare_spellings_are_refused_with_their_line() {
    let json = r#"{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}"#;
    for (file, line) in [
        (format!("{HEAD}a: 48e1207\n"), 4),
        (format!("{HEAD}a:\n  - [b, -48e1207]\n"), 5),
        (format!("{HEAD}48e1207: 1\n"), 4),
        (format!("{json},\n\t\"a\": [1,],}}"), 2),
        (format!("{json},\n// note\n\"a\": 1}}"), 2),
    ] {
        let error = format!("{:#}", podpath_manifests::objects(file.as_bytes()).unwrap_err());
        assert!(error.contains(&format!("line {line}")), "{file}: {error}");
    }
}

#[test]
fn structures_are_read_as_kubectl_reads_them() -> Result<()> {
    assert_read_alike(BODIES.iter().map(|body| format!("{HEAD}{body}").into_bytes()))
}

#[test]
fn encodings_and_separators_are_read_as_kubectl_reads_them() -> Result<()> {
    assert_read_alike(whole_files())
}

#[test]
fn a_file_of_the_stated_size_is_read_and_an_alias_bomb_is_not() -> Result<()> {
    // Many nodes, and the rest as a comment, which an unoptimised build reads sooner.
    const ITEMS: usize = 2_100_000;
    let mut file = format!("{HEAD}items: [{}]\n# ", "a,".repeat(ITEMS)).into_bytes();
    file.resize((MANIFESTS_MIB as usize) << 20, b'x');
    assert_eq!(podpath_manifests::objects(&file)?[0]["items"].as_array().map(Vec::len), Some(ITEMS));

    let levels = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    let bomb = format!("{HEAD}a0: &a0 x\n{}", levels.collect::<String>());
    assert!(podpath_manifests::objects(bomb.as_bytes()).is_err());
    Ok(())
}
