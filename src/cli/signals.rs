//! Removes the temporary folders when the command is interrupted.

use crate::storage::temporary;

pub(super) fn clean_up_and_exit() {
    let live = temporary::live_folders();
    for folder in live.iter() {
        _ = std::fs::remove_dir_all(folder);
    }
    std::process::exit(130);
}

/// A signal that is ignored, as under `nohup` or in a background job, stays so. Where no handler can be set, the
/// folders are still removed on every other path.
#[cfg(unix)]
pub(super) fn clean_up_on_signals() {
    let is_heeded = |signal: &i32| {
        #[allow(unsafe_code, reason = "no crate tells whether a signal is ignored")]
        // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only writes to it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &raw mut action) == 0
                && action.sa_sigaction != libc::SIG_IGN
        }
    };
    let heeded = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(is_heeded);
    if let Ok(mut signals) = signal_hook::iterator::Signals::new(heeded) {
        std::thread::spawn(move || signals.forever().for_each(|_| clean_up_and_exit()));
    }
}

#[cfg(windows)]
pub(super) fn clean_up_on_signals() {
    _ = ctrlc::try_set_handler(clean_up_and_exit);
}
