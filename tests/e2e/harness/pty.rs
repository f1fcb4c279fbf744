//! A person at a terminal.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};

use super::eventually;
use super::wait::Shared;

pub struct Terminal {
    keyboard: File,
    child: Child,
    screen: Shared<Vec<u8>>,
    /// How much of the screen has been read.
    read: usize,
}

impl Terminal {
    pub(super) fn run(mut command: Command) -> Self {
        let open = |path: &OsStr| {
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path).unwrap()
        };
        let keyboard = open("/dev/ptmx".as_ref());
        rustix::pty::grantpt(&keyboard).unwrap();
        rustix::pty::unlockpt(&keyboard).unwrap();
        let theirs = open(OsStr::from_bytes(rustix::pty::ptsname(&keyboard, Vec::new()).unwrap().as_bytes()));
        let end = || theirs.try_clone().unwrap();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let screen = Shared::<Vec<u8>>::default();
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                shown.change(|screen| screen.extend(&chunk[..length]));
            }
        });
        Self { keyboard, child, screen, read: 0 }
    }

    pub fn screen(&self) -> String {
        self.screen.read(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    /// Waits for these words, and returns what came between the last ones and them.
    pub async fn shows(&mut self, words: &str) -> String {
        let find = |screen: &Vec<u8>| {
            let new = &screen[self.read..];
            new.windows(words.len()).position(|found| found == words.as_bytes()).map(|at| new[..at].to_vec())
        };
        let before = self.screen.wait(&format!("{words:?} on the terminal"), find).await;
        self.read += before.len() + words.len();
        String::from_utf8(before).unwrap()
    }

    /// Waits for a line that starts with `question`, and types a line.
    pub async fn answers(&mut self, question: &str, line: &str) {
        self.shows(&format!("\n{question}")).await;
        self.shows(": ").await;
        self.types(line);
    }

    pub fn types(&mut self, line: &str) {
        writeln!(self.keyboard, "{line}").unwrap();
    }

    /// Exactly these bytes, for a program that reads single keys. Enter is `\r`.
    pub fn presses(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// What Ctrl-C does.
    pub fn interrupt(&self) {
        self.signal(Signal::INT);
    }

    pub fn echoes(&self) -> bool {
        tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ECHO)
    }

    pub async fn exits(&mut self, code: i32) {
        let status = eventually("the command's end", async || self.child.try_wait().unwrap()).await;
        assert_eq!(status.code(), Some(code));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- terminal\n{}", self.screen());
        }
    }
}
