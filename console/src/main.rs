/// The server allocates on one thread and frees on another, which costs the system's allocator a fifth of its speed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // In milliseconds. At the default of a second, a busy server holds half as much memory again.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    switchboard::main()
}
