//! Removes the files that are being written when Ctrl-C or SIGTERM ends the command.

use std::io;

use kernscope_workload::temporary_file;

#[cfg(unix)]
pub(crate) fn handle() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let _lock = temporary_file::remove_all();
            // A shell leaves its loop or script only if the signal itself ends the process.
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

#[cfg(windows)]
pub(crate) fn handle() -> io::Result<()> {
    const STATUS_CONTROL_C_EXIT: u32 = 0xC000_013A;

    let handler = || {
        let _lock = temporary_file::remove_all();
        std::process::exit(STATUS_CONTROL_C_EXIT.cast_signed());
    };
    ctrlc::set_handler(handler).map_err(io::Error::other)
}
