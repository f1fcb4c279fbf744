//! The checks. They read the chats, the tools' files and the shell's commands, and no table.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::actor::{EFFECT, OPENING, REFUSAL};
use super::crowd::{Ask, Chat};
use super::jobs::Job;
use super::stage::Stage;
use super::tally::Tally;

const MARK: &str = "(may be a repeat)";
const WARNING: &str = "⚠️";
const UNANSWERED: &str = "(This turn ended without an answer: ";

/// A post, without what may vary between two sends of it.
struct Shown {
    /// Its place among the platform's posts.
    index: usize,
    words: Vec<String>,
    markup: String,
    is_marked: bool,
}

/// For each message whose turn had no answer: why, if it opened that turn.
type Unanswered = HashMap<usize, Option<String>>;

struct Judge<'a> {
    stage: &'a Stage,
    figures: Tally,
    /// How often a tool ran, by message or job.
    effects: BTreeMap<String, usize>,
}

/// The figures, or all that is wrong so far.
pub async fn reach(stage: &Stage) -> Result<Tally, Vec<String>> {
    let unanswered = unanswered(&stage.world.sessions().await);
    let runs = stage.world.cli(&["cron", "runs", "--json", "--limit", "100000"]).await.list();
    let mut judge = Judge { stage, figures: Tally::default(), effects: BTreeMap::new() };

    let mut problems = judge.tools();
    problems.extend(stage.crowd.chats.iter().filter_map(|chat| {
        judge.chat(chat, &unanswered).err().map(|problem| format!("{}: {problem}", chat.address()))
    }));
    let offices: Vec<Vec<Shown>> = stage.crowd.offices.iter().map(|office| judge.screen(office)).collect();
    problems.extend(stage.jobs.0.iter().filter_map(|job| {
        let runs: Vec<&Value> = runs.iter().filter(|run| run["job_id"] == job.id).collect();
        judge.job(job, &runs, &offices).err().map(|problem| format!("{}: {problem}", job.name))
    }));
    if problems.is_empty() { Ok(judge.figures) } else { Err(problems) }
}

fn unanswered(sessions: &[Value]) -> Unanswered {
    let mut unanswered = Unanswered::new();
    for session in sessions {
        let mut turn = Vec::new();
        for message in session["messages"].as_array().unwrap() {
            let text = message["content"].as_str().unwrap();
            if message["role"] == "user" {
                turn.extend(Ask::read(text));
            } else if message["role"] == "assistant" && message["tool_calls"].is_null() {
                if let Some(reason) = text.strip_prefix(UNANSWERED) {
                    let mut reason = Some(reason.trim_end_matches(".)").to_owned());
                    unanswered.extend(turn.iter().map(|ask| (ask.number, reason.take())));
                }
                turn.clear();
            }
        }
    }
    unanswered
}

/// An explanation counts as one word, which names its message wherever the notice can.
fn words(text: &str) -> Vec<String> {
    match text.split_once(REFUSAL) {
        _ if !text.starts_with(WARNING) => text.split_whitespace().map(str::to_owned).collect(),
        Some((_, rest)) => vec![format!("<provider failed: {}>", rest.split_whitespace().next().unwrap())],
        None if text.contains("I went down each time") => vec!["<parked>".to_owned()],
        None => vec![text.to_owned()],
    }
}

impl Judge<'_> {
    fn tools(&mut self) -> Vec<String> {
        let home = ignore::WalkBuilder::new(self.stage.world.home.path("")).standard_filters(false).build();
        let files: HashSet<String> =
            home.flatten().map(|file| file.file_name().to_string_lossy().into()).collect();
        for (name, _) in files.iter().filter_map(|file| file.strip_prefix(EFFECT)?.split_once('.')) {
            *self.effects.entry(name.to_owned()).or_default() += 1;
        }
        self.figures.add("tool calls: took effect", self.effects.values().sum());
        let twice = self.effects.iter().filter(|(name, runs)| name.starts_with("ask") && **runs > 1);
        let notes = self.stage.notes.lock().unwrap();
        let invented = notes.effects.iter().filter(|file| !files.contains(*file));
        (twice.map(|(name, runs)| format!("{name}: its tool ran {runs} times")))
            .chain(invented.map(|file| format!("{file}: the model was told of it, but it does not exist")))
            .collect()
    }

    /// Without the previews that were left behind, which are counted.
    fn screen(&self, chat: &Chat) -> Vec<Shown> {
        chat.platform.transcript().read(|transcript| {
            let posts = transcript.posts.iter().enumerate();
            let here = posts.filter(|(_, post)| post.place == chat.person.place && !post.deleted);
            let shown = here.filter_map(|(index, post)| {
                if post.text.ends_with('▍') || post.text.starts_with("⚙️") {
                    self.figures.add(format!("previews left behind: {}", chat.platform.facts().name), 1);
                    return None;
                }
                let unmarked =
                    post.text.strip_prefix(MARK).filter(|_| chat.platform.facts().name == "telegram");
                let text = unmarked.unwrap_or(&post.text).trim_start();
                let words = words(text.strip_prefix(OPENING.trim_end()).unwrap_or(text));
                Some(Shown { index, words, markup: post.markup.clone(), is_marked: unmarked.is_some() })
            });
            shown.collect()
        })
    }

    /// Only with its mark, and after a send whose answer was spoilt, or lost to a kill or a cut.
    fn may_repeat(&self, first: &Shown, second: &Shown) -> bool {
        let lies_between = |(before, after): &(usize, usize)| first.index < *after && *before <= second.index;
        second.is_marked
            && first.words == second.words
            && (self.stage.unconfirmed.contains(&first.markup) || self.stage.breaks.iter().any(lies_between))
    }

    /// The chat must show exactly the words that are due, in order, however they are split into posts.
    fn chat(&self, chat: &Chat, unanswered: &Unanswered) -> Result<(), String> {
        let (mut due, mut owners) = (Vec::new(), Vec::new());
        let mut reason_of_turn = "";
        for ask in &chat.asks {
            let explanation = unanswered.get(&ask.number);
            reason_of_turn = explanation.and_then(Option::as_deref).unwrap_or(reason_of_turn);
            due.extend(match explanation {
                None => ask.answer(),
                Some(Some(reason)) if reason == "parked" => vec!["<parked>".to_owned()],
                Some(Some(reason)) => vec![format!("<{reason}: {}>", ask.name())],
                // It joined a turn, whose notice stands for it too.
                Some(None) => Vec::new(),
            });
            owners.resize(due.len(), *ask);
            let fate = explanation.map_or("answered".to_owned(), |_| format!("explained: {reason_of_turn}"));
            self.figures.add(format!("messages: {fate}"), 1);
        }
        self.figures.add("messages", chat.asks.len());
        let next = |at: usize| match owners.get(at) {
            Some(ask) => format!("{:.24} for {} ({})", due[at], ask.name(), ask.kind),
            None => "nothing".to_owned(),
        };

        // Among identical answers, a marked post may be a repeat or the next one, so both readings are
        // followed. Each is how many words have come, and how many posts were repeats.
        let (screen, mut readings) = (self.screen(chat), BTreeMap::from([(0, 0)]));
        for (position, post) in screen.iter().enumerate() {
            let as_new = readings.iter().filter(|(at, _)| due[**at..].starts_with(&post.words));
            let as_repeat =
                readings.iter().filter(|_| position > 0 && self.may_repeat(&screen[position - 1], post));
            let later: BTreeMap<usize, usize> = (as_repeat.map(|(at, repeats)| (*at, repeats + 1)))
                .chain(as_new.map(|(at, repeats)| (at + post.words.len(), *repeats)))
                .collect();
            if later.is_empty() {
                let around = &screen[position.saturating_sub(3)..screen.len().min(position + 4)];
                let brief = |post: &Shown| {
                    format!("{}{:.24}", if post.is_marked { "marked: " } else { "" }, post.words.join(" "))
                };
                let around: Vec<String> = around.iter().map(brief).collect();
                let due = next(*readings.keys().last().unwrap());
                return Err(format!(
                    "{due} was due, but {:.200} came, amid {around:?}",
                    post.words.join(" ")
                ));
            }
            readings = later;
        }
        let (reached, repeats) = readings.pop_last().unwrap();
        if reached < due.len() {
            return Err(format!("{} never came", next(reached)));
        }
        self.figures.add("posts", screen.len());
        self.figures
            .add("posts: marked as a possible repeat", screen.iter().filter(|it| it.is_marked).count());
        self.figures.add("posts: marked, and a repeat", repeats);
        Ok(())
    }

    fn job(&self, job: &Job, runs: &[&Value], offices: &[Vec<Shown>]) -> Result<(), String> {
        let with_status = |status: &str| runs.iter().filter(|run| run["status"] == status).count();
        let (done, failed) = (with_status("ok"), with_status("error"));
        let mut slots: Vec<String> = runs.iter().map(|run| run["scheduled_at"].to_string()).collect();
        slots.sort();
        slots.dedup();
        let effects = self.effects.get(&job.name).copied().unwrap_or(0);

        let result = [job.name.clone(), format!("{}done", job.name)];
        let copies: Vec<&Shown> = offices[job.office].iter().filter(|post| post.words == result).collect();
        let repeats = copies.windows(2).filter(|pair| self.may_repeat(pair[0], pair[1])).count();
        let notice = format!("The job \"{}\" failed", job.name);
        let is_explained = offices.iter().flatten().any(|post| post.words.concat().contains(&notice));

        let holds = with_status("running") == 0
            && slots.len() == runs.len()
            // A slot may pass while the run before it is still at work.
            && (job.slots / 2..=job.slots).contains(&(done + failed))
            && (done + failed == 1 || !job.runs_once())
            && effects <= done + failed
            && (copies.len() - repeats..=copies.len()).contains(&done)
            && (failed == 0 || is_explained);
        self.figures.add("job runs: delivered", done);
        self.figures.add("job runs: explained", failed);
        holds.then_some(()).ok_or_else(|| {
            let runs: Vec<String> =
                runs.iter().map(|run| format!("{} {}", run["scheduled_at"], run["status"])).collect();
            format!("{} slots, {effects} effects, {} results, and the runs {runs:?}", job.slots, copies.len())
        })
    }
}
