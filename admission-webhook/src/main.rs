use std::process::ExitCode;

/// A review makes and frees thousands of small blocks, which glibc spent a fifth of the webhook's time on.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    podpath_webhook::main()
}
