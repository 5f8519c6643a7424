//! Being told to stop.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Ends at Ctrl-C, SIGTERM or SIGHUP. From this call on, none of them ends the process by itself.
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let (stop, mut hangup) = (stop_requested_unless_detached()?, signal(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            () = stop => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Leaves SIGHUP alone, so that `nohup` keeps the program running.
pub fn stop_requested_unless_detached() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
