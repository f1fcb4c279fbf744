//! `quick_commands`, and plugins' `commands`: the owner's own slash commands, which need no model.

use std::path::PathBuf;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Node, Plugin};
use crate::domain::{Command, CommandError, Outcome, Timing, text};
use crate::sandbox::{Ending, Streams};
use crate::tools::Bench;

const MOST_BYTES: u64 = 64 << 10;
/// Far enough below `MOST_BYTES` that a secret which is cut in two there is not shown.
const MOST_CHARACTERS: usize = 12_000;
/// The command travels in a variable, since other users can read arguments.
const FRAME: &str = r#"petasos_command=$PETASOS_COMMAND; unset PETASOS_COMMAND; eval "$petasos_command""#;

#[derive(Clone, Copy, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Kind {
    Exec,
    Alias,
}

struct Script {
    text: String,
    timeout: Duration,
    /// The home, or its plugin's folder. In a workspace, others could plant files that an unconfined program obeys.
    folder: PathBuf,
    bench: Bench,
}

/// Adds them to a table that is otherwise complete.
pub(crate) fn add_quick(table: &mut Vec<Command>, config: &Config, bench: &Bench) {
    add(table, config, "quick_commands", bench);
    for manifest in config.plugins().iter().filter_map(Plugin::manifest) {
        add(table, manifest, "commands", bench);
    }
}

fn add(table: &mut Vec<Command>, config: &Config, section: &str, bench: &Bench) {
    let mut entries = config.node(section).entries();
    // An alias may lead to a command that is written below it.
    entries.sort_by_key(|(_, node)| node.node("target").is_set());
    for (name, node) in entries {
        match read(name.trim().trim_start_matches('/'), &node, table, config, bench) {
            Ok(command) => table.push(command),
            Err(problem) => node.warn("", format!("is ignored: {problem}")),
        }
    }
}

fn read(
    name: &str,
    node: &Node,
    table: &[Command],
    config: &Config,
    bench: &Bench,
) -> Result<Command, String> {
    let (text, target) = (node.get::<String>("command"), node.get::<String>("target"));
    let summary = node.get::<String>("description").map(|summary| text::one_line(&summary, 100));
    let timeout = Duration::from_secs(node.bounded("timeout", 1..=600).unwrap_or(30));
    let kind = node.choice("type").unwrap_or(if target.is_some() { Kind::Alias } else { Kind::Exec });
    if !Command::is_name(name) {
        return Err("name it with up to 64 letters, digits, `_` and `-`".to_owned());
    }
    if table.iter().any(|command| command.answers_to(name)) {
        return Err(format!("there is a /{name} already; choose another name"));
    }
    match kind {
        Kind::Exec => {
            let text = text.ok_or("give it a `command`")?;
            let script =
                Script { text, timeout, folder: config.home().path().to_owned(), bench: bench.clone() };
            let summary = summary.as_deref().unwrap_or("Run a command of the owner's");
            Ok(Command::new(name, summary, move |call| {
                Handle::current().block_on(script.run(call.arguments, (call.become_stoppable)()))
            })
            .timing(Timing::AtOnce))
        }
        Kind::Alias => {
            let target = target.ok_or("give it a `target`, such as /new")?;
            let line = format!("/{}", target.trim().trim_start_matches('/'));
            let first = line[1..].split_whitespace().next().unwrap_or_default();
            let real = table.iter().find(|command| command.answers_to(first) && command.stands_for.is_none());
            let real = real.ok_or("its target must be a command that /commands lists, and no alias")?;
            let summary = summary.unwrap_or_else(|| format!("Short for /{}", real.name));
            Ok(Command::alias(name, &summary, line).role(real.least_role))
        }
    }
}

impl Script {
    /// What the person typed reaches the shell only as `$@` and `$PETASOS_ARGUMENTS`, never as code.
    async fn run(&self, arguments: &str, stop: CancellationToken) -> Result<Outcome, CommandError> {
        let launch = (self.bench.sandbox.launch_unconfined("/bin/sh"))
            .args(["-c", FRAME, "sh"].into_iter().chain(arguments.split_whitespace()))
            .envs([("PETASOS_COMMAND", self.text.as_str()), ("PETASOS_ARGUMENTS", arguments)]);
        let mut running = launch.folder(&self.folder).streams(Streams::Merged).spawn().await?;
        drop(running.stdin.take());
        let (mut output, mut bytes) = (running.stdout.take().ok_or("the command has no output")?, Vec::new());
        let work = async {
            (&mut output).take(MOST_BYTES).read_to_end(&mut bytes).await.ok();
            tokio::io::copy(&mut output, &mut tokio::io::sink()).await.ok();
            running.wait().await
        };
        let ending = tokio::time::timeout(self.timeout, stop.run_until_cancelled(work)).await;
        let said = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        let said = self.bench.secrets.mask(said.trim_end());
        let remark = match ending {
            Ok(Some(Ending::Exited { code: 0, .. })) if said.is_empty() => "Done, with no output.".to_owned(),
            Ok(Some(Ending::Exited { code: 0, .. })) => String::new(),
            Ok(Some(ending)) => format!("The command failed: {ending}."),
            Ok(None) => {
                running.stop().await;
                "The command was cut short.".to_owned()
            }
            Err(_) => {
                running.stop().await;
                format!("The command was stopped after {} s.", self.timeout.as_secs())
            }
        };
        let block = (!said.is_empty()).then(|| text::code_block(&text::shorten(&said, MOST_CHARACTERS)));
        Ok(Outcome::Say(format!("{}\n\n{remark}", block.unwrap_or_default()).trim().to_owned()))
    }
}
