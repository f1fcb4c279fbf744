//! `petasos sessions`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde::Serialize;

use super::ask::confirm;
use super::{Failure, output};
use crate::config::Home;
use crate::domain::{Scope, text};
use crate::store::{Hit, Search, Session, SessionFilter, Sort, Stale, Store, Terms, Within};

#[derive(Subcommand)]
pub(super) enum Command {
    /// List conversations, the latest first
    List {
        /// Only from this platform, or `cli`
        #[arg(long)]
        source: Option<String>,
        /// At most this many [default: 20, and all with --json]
        #[arg(long)]
        limit: Option<u32>,
        #[arg(long)]
        json: bool,
    },
    /// Find messages in everyone's conversations
    Search(Query),
    /// Write conversations as JSON Lines, one a line
    Export {
        /// Where to write; `-` is stdout
        file: PathBuf,
        #[arg(long, value_name = "ID")]
        session_id: Option<String>,
        /// Only from this platform, or `cli`
        #[arg(long)]
        source: Option<String>,
        #[arg(long, value_parser = ["jsonl"], hide = true)]
        format: Option<String>,
    },
    /// Give a conversation a title
    Rename {
        id: String,
        #[arg(required = true)]
        title: Vec<String>,
    },
    /// Delete a conversation for good
    Delete {
        id: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Delete old conversations for good
    Prune {
        /// Those with no activity for this long
        #[arg(long, value_name = "DAYS", default_value = "90", value_parser = days)]
        older_than: u32,
        /// Only from this platform, or `cli`
        #[arg(long)]
        source: Option<String>,
        /// Only count them
        #[arg(long)]
        dry_run: bool,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Count conversations and messages
    Stats {
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub(super) struct Query {
    /// Words that a message must all have. Put `--` before one that starts with a dash
    #[arg(required = true)]
    term: Vec<String>,
    /// Only in this scope, such as `owner` or `person:telegram:7`
    #[arg(long)]
    scope: Option<String>,
    /// best, newest or oldest
    #[arg(long, default_value = "best", value_parser = sort)]
    sort: Sort,
    /// At most this many
    #[arg(long, default_value = "20")]
    limit: usize,
    /// Skip this many
    #[arg(long, default_value = "0")]
    offset: usize,
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Found {
    #[serde(flatten)]
    hit: Hit,
    snippet: String,
}

impl Query {
    fn run(self, store: &Store) -> Result<(), Failure> {
        let terms = Terms::new(&self.term.join(" ")).map_err(Failure::Usage)?;
        if self.offset.saturating_add(self.limit) > Store::MOST_HITS {
            let most = Store::MOST_HITS;
            return Err(Failure::Usage(format!(
                "a search reaches {most} messages at most: add a word to narrow it"
            )));
        }
        if store.index_more()? {
            output::note("Indexing new messages first…");
            while store.index_more()? {}
        }
        let scope = self.scope.map(|scope| Scope::new(scope.trim()));
        let search = Search { sort: self.sort, offset: self.offset, limit: self.limit, ..Search::default() };
        let hits = store.search(scope.as_ref().map_or(Within::AllScopes, Within::Scope), &terms, search)?;
        let width = if self.json { 200 } else { 80 };
        let found = hits.into_iter().map(|hit| Found { snippet: terms.excerpt(&hit.content, width), hit });
        if self.json {
            return output::json(&found.collect::<Vec<_>>());
        }
        let rows = found.map(|Found { hit, snippet }| {
            let ago = format!("{} ago", text::span(chrono::Utc::now() - hit.timestamp));
            [hit.session_id.to_string(), ago, hit.role, snippet]
        });
        output::table(["SESSION", "WHEN", "ROLE", "TEXT"], rows, "No message matches.")
    }
}

fn sort(written: &str) -> Result<Sort, &'static str> {
    written.trim().parse().map_err(|_| "write best, newest or oldest")
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        let store = Store::new(home);
        let with_delegated = matches!(self, Self::Export { .. });
        let all = |source: Option<String>, limit: Option<u32>| {
            let source = source.map(|source| source.trim().to_lowercase());
            store.sessions(
                Within::AllScopes,
                SessionFilter {
                    source: source.as_deref(),
                    limit,
                    with_delegated,
                    ..SessionFilter::default()
                },
            )
        };
        match self {
            Self::List { source, limit, json: true } => output::json(&all(source, limit)?),
            Self::List { source, limit, json: false } => output::table(
                ["ID", "SOURCE", "LAST ACTIVE", "TITLE"],
                all(source, limit.or(Some(20)))?.into_iter().map(|session| {
                    let ago = format!("{} ago", text::span(chrono::Utc::now() - session.active_at));
                    [session.id.to_string(), session.source, ago, session.title.unwrap_or_default()]
                }),
                "There are no conversations yet.",
            ),
            Self::Export { file, session_id: Some(id), .. } => {
                export(&store, vec![find(&store, &id)?], &file)
            }
            Self::Export { file, source, .. } => export(&store, all(source, None)?, &file),
            Self::Rename { id, title } => {
                let (session, title) = (find(&store, &id)?, text::title(&title.join(" ")));
                if title.is_empty() {
                    return Err(Failure::Usage("the title is empty".to_owned()));
                }
                store.rename_session(&session, &title)?;
                output::line(format_args!("{} is now called \"{title}\".", session.id))
            }
            Self::Prune { older_than, source, dry_run, yes } => {
                let source = source.map(|source| source.trim().to_lowercase());
                prune(&store, Stale { days: older_than, source: source.as_deref() }, yes, dry_run)
            }
            Self::Search(query) => query.run(&store),
            Self::Stats { json } => stats(&store, json),
            Self::Delete { id, yes } => {
                let session = find(&store, &id)?;
                if !yes {
                    confirm(&format!(
                        "Delete {} ({})?",
                        session.id,
                        session.title.as_deref().unwrap_or("untitled")
                    ))?;
                }
                store.delete_session(&session)?;
                output::line(format_args!("Deleted {}.", session.id))
            }
        }
    }
}

/// By an id, or a start of one that no other shares.
fn find(store: &Store, id: &str) -> Result<Session, Failure> {
    let id = id.trim();
    let mut found = store.sessions(
        Within::AllScopes,
        SessionFilter { name: Some(id), with_delegated: true, ..SessionFilter::default() },
    )?;
    found.retain(|session| !id.is_empty() && session.id.as_str().starts_with(id));
    match found.as_slice() {
        [] => Err(Failure::Other(format!("there is no session {id}. See `petasos sessions list`"))),
        [first, rest @ ..] if rest.is_empty() || first.id.as_str() == id => Ok(first.clone()),
        several => {
            Err(Failure::Other(format!("{} sessions start with {id}: give more of the id", several.len())))
        }
    }
}

fn export(store: &Store, sessions: Vec<Session>, file: &Path) -> Result<(), Failure> {
    use std::os::unix::fs::OpenOptionsExt;
    let to_stdout = file == Path::new("-");
    let mut out: BufWriter<Box<dyn Write>> = BufWriter::new(match to_stdout {
        true => Box::new(io::stdout().lock()),
        false => Box::new(
            (std::fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(file))
                .map_err(|error| Failure::Other(format!("cannot write {}: {error}", file.display())))?,
        ),
    });
    let count = sessions.len();
    for session in sessions {
        serde_json::to_writer(&mut out, &store.transcript(session)?)
            .map_err(|error| output::failed(error.into()))?;
        writeln!(out).map_err(output::failed)?;
    }
    out.flush().map_err(output::failed)?;
    if !to_stdout {
        output::note(format_args!("Exported {count} session(s) to {}.", file.display()));
    }
    Ok(())
}

fn prune(store: &Store, stale: Stale, yes: bool, dry_run: bool) -> Result<(), Failure> {
    let count = store.count_stale(stale)?;
    let which = format!("conversation(s) with no activity for {} days", stale.days);
    if dry_run || count == 0 {
        return output::line(format_args!("There are {count} {which}."));
    }
    if !yes {
        confirm(&format!("Delete {count} {which}?"))?;
    }
    output::line(format_args!("Deleted {} {which}.", store.prune_sessions(stale)?))
}

fn stats(store: &Store, as_json: bool) -> Result<(), Failure> {
    let totals = store.totals()?;
    if as_json {
        return output::json(&totals);
    }
    let sources: String =
        totals.by_source.iter().map(|(source, count)| format!("\n  {source}: {count}")).collect();
    let (sessions, messages, size) = (totals.sessions, totals.messages, totals.database_bytes as f64 / 1e6);
    output::line(format_args!(
        "Conversations: {sessions}{sources}\nMessages: {messages}\nDatabase: {size:.1} MB"
    ))
}

fn days(written: &str) -> Result<u32, &'static str> {
    let days = written.trim().trim_end_matches(['d', 'D']).parse().ok();
    days.filter(|days| *days <= 36_500).ok_or("write a number of days, such as 90")
}
