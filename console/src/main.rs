/// The server allocates on one thread and frees on another, which costs the system's allocator a fifth of its speed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    switchboard::main()
}
