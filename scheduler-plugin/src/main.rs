use std::process::ExitCode;

fn main() -> ExitCode {
    rust_scheduler::main()
}
