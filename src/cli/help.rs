//! `petasos --help`, which stays on one screen however many commands there are.

use clap::{Arg, Command, CommandFactory};

use super::Arguments;

/// These get a line each, and the others only their name.
const DESCRIBED: [&str; 7] = ["setup", "gateway", "chat", "status", "doctor", "logs", "config"];
/// The other flags are the chat's, and its own help lists them.
const FLAGS: [&str; 3] = ["profile", "oneshot", "yolo"];
const WIDTH: usize = 80;

pub(super) fn interface() -> Command {
    let interface = Arguments::command();
    let is_brief = |command: &Command| !DESCRIBED.contains(&command.get_name());
    let mut more = "More, each with its own --help:".to_owned();
    for command in interface.get_subcommands().filter(|command| is_brief(command) && !command.is_hide_set()) {
        let used = more.lines().last().map_or(0, str::len);
        more.extend([if used + command.get_name().len() < WIDTH { " " } else { "\n  " }, command.get_name()]);
    }
    let hide = |command: Command| if is_brief(&command) { command.hide(true) } else { command };
    let hide_flag =
        |flag: Arg| if FLAGS.contains(&flag.get_long().unwrap_or_default()) { flag } else { flag.hide(true) };
    interface.mut_subcommands(hide).mut_args(hide_flag).after_help(more)
}
