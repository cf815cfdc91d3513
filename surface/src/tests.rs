use super::*;

const RELEASED: &str = r#"
    mod inner {
        #[derive(Clone, Serialize)]
        #[serde(rename_all = "camelCase")]
        pub struct Budget { pub max_gone: u32, pub status: Status }
        pub struct Status { pub left: u32, seen: bool }
        impl Budget { pub fn allows(&self, pods: u32) -> bool { true } fn private() {} }
    }
    pub use inner::Budget;
    pub enum Role { Attract, Prefer(i32) }
    pub fn spend(budget: &Budget) { metrics.register("spent", "help", Counter::default()); }
"#;

fn surface(source: &str) -> BTreeSet<String> {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("a/src")).unwrap();
    fs::write(root.path().join("a/Cargo.toml"), "[package]\nname = 'a'").unwrap();
    fs::write(root.path().join("a/src/lib.rs"), source).unwrap();
    of_source(&Workspace::read(root.path()).unwrap()).unwrap()
}

fn lost(source: &str) -> Vec<String> {
    surface(RELEASED).difference(&surface(source)).cloned().collect()
}

#[test]
fn a_change_that_breaks_users_loses_its_line() {
    #[rustfmt::skip]
    let cases = [
        ("pub fn spend", "pub(crate) fn spend", "item a::spend: fn spend (&Budget)"),
        ("pods: u32", "pods: u64", "item a::Budget::allows: fn allows (&self, u32) -> bool"),
        ("Clone, ", "", "item a::Budget is Clone"),
        ("pub status: Status", "pub status: Status, more: u8", "item a::Budget has 2 fields"),
        ("Prefer(i32)", "Prefer(i32), Other", "item a::Role has 2 variants"),
        ("pub left", "left", "item a::_::Status.left: u32"),
        ("camelCase", "snake_case", "json a Budget.maxGone"),
        (r#""spent""#, r#""used""#, "metric a podpath_spent"),
    ];
    for (old, new, line) in cases {
        assert_eq!(lost(&RELEASED.replace(old, new)), [line], "{old} -> {new}");
    }
}

#[test]
fn a_change_that_users_cannot_notice_loses_nothing() {
    let cases = [
        ("inner", "moved"),
        ("pods: u32", "mut count: u32"),
        ("fn private", "pub fn added"),
        ("seen: bool", "seen: u8, more: u8"),
        (
            "Attract, Prefer(i32) }",
            "Affinity, Prefer(i32) } impl Role { pub const Attract: Self = Self::Affinity; }",
        ),
    ];
    for (old, new) in cases {
        assert_eq!(lost(&RELEASED.replace(old, new)), [""; 0], "{old} -> {new}");
    }
}

#[test]
fn a_renamed_type_needs_its_alias() {
    let renamed = RELEASED.replace("Budget", "Allowance");
    let items = |source: &str| lost(source).into_iter().filter(|line| line.starts_with("item")).count();
    assert!(items(&renamed) > 0);
    assert_eq!(items(&format!("{renamed} #[deprecated] pub type Budget = Allowance;")), 0);
}

#[test]
fn help_gives_its_commands_and_flags() {
    let help = "Commands:\n  why   Says why\n  help  Prints help\n\nOptions:\n  -n, --namespace <NAME>  Or --all\n      --spans[=<BOOL>]\n";
    assert_eq!(Vec::from_iter(flags::subcommands(help)), ["why"]);
    assert_eq!(Vec::from_iter(flags::flags(help)), ["-n", "--namespace", "--spans"]);
}

#[test]
fn chart_values_are_listed_by_their_paths() {
    assert_eq!(chart::values("a:\n  b: 1\nc: []").unwrap(), ["value a", "value a.b", "value c"]);
}
