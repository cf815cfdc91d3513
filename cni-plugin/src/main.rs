use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use podpath_cni::Call;

fn main() -> ExitCode {
    if std::env::var_os("CNI_COMMAND").is_none() {
        eprintln!("podpath-cni {}: a CNI plugin, run by the container runtime", env!("CARGO_PKG_VERSION"));
        return ExitCode::SUCCESS;
    }
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let program = path.file_name().unwrap_or_default().to_string_lossy();
    let outcome =
        Call::read(&program, |name| std::env::var(name).ok(), std::io::stdin()).and_then(Call::perform);
    let (output, code) = match outcome {
        Ok(result) => (result, ExitCode::SUCCESS),
        Err(error) => (Some(error), ExitCode::FAILURE),
    };
    let printed = output.map_or(Ok(()), |output| writeln!(std::io::stdout(), "{output}"));
    if printed.is_ok() { code } else { ExitCode::FAILURE }
}
