//! The programs that run in pods, as one file that goes by the name it is called with. They share most of their
//! libraries, which the image so holds once. The shim and the CNI plugin are copied onto nodes, and stay small files apart.

mod allocator;

use std::path::PathBuf;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: allocator::ByProgram = allocator::ByProgram;

const WEBHOOK: &str = "podpath-webhook";

type Main = fn() -> ExitCode;

const PROGRAMS: [(&str, Main); 6] = [
    ("podpath-controllers", podpath_controllers::main),
    ("podpath-installer", podpath_installer::main),
    ("podpath-node", podpath_node::main),
    ("podpath-spans", podpath_spans::main),
    (WEBHOOK, podpath_webhook::main),
    ("rust-scheduler", rust_scheduler::main),
];

fn main() -> ExitCode {
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    if let Some((_, main)) = PROGRAMS.iter().find(|(name, _)| path.ends_with(name)) {
        return main();
    }
    eprintln!("error: call this through a link named {}", PROGRAMS.map(|(name, _)| name).join(", "));
    ExitCode::from(2)
}
