//! Opens the user's browser.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// In a process group of its own, so that a Ctrl-C that ends Braid spares the browser.
pub fn open(address: impl AsRef<OsStr>) -> std::io::Result<()> {
    let mut opener = Command::new(if cfg!(target_os = "macos") {
        "open"
    } else {
        "xdg-open"
    });
    opener
        .arg(address)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    opener.process_group(0).spawn().map(drop)
}
