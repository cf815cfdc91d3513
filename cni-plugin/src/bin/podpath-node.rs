use std::process::ExitCode;

fn main() -> ExitCode {
    podpath_cni::cli::main()
}
