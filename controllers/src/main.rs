use std::process::ExitCode;

fn main() -> ExitCode {
    podpath_controllers::main()
}
