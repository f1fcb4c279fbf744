//! The gateway's figures in Prometheus's text format. Every label's value is a word of our own.

use std::fmt::Display;

use chrono::Utc;
use strum::VariantArray;

use crate::gateway::{Figures, State};

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

struct Page(String);

pub(super) fn render(figures: &Figures) -> String {
    let mut page = Page(String::new());
    let version = concat!("version=\"", env!("CARGO_PKG_VERSION"), "\"").to_owned();
    page.family("build_info", "The running version.", [(version, 1)]);
    page.single("start_time_seconds", "When the gateway started.", figures.started_at.timestamp());
    page.single("disk_full", "Whether the store lacks space.", u8::from(figures.disk_full));
    page.single("models_refused", "Models whose key or credit is refused.", figures.refused_models);
    page.single(
        "models_down",
        "Models that a message had to wait for, until they answer.",
        figures.down_models,
    );
    page.single("turns_running", "Turns that hold a slot.", figures.running_turns);
    let turns = figures.turns.iter().map(|(reason, count)| (format!("exit_reason=\"{reason}\""), count));
    page.family("turns_total", "Turns that have ended.", turns);

    let platforms = || {
        figures
            .platforms
            .iter()
            .map(|(report, sends)| (format!("platform=\"{}\"", report.platform), report, sends))
    };
    let states = platforms().flat_map(|(platform, report, _)| {
        let is =
            move |state: &State| (format!("{platform},state=\"{state}\""), u8::from(report.state == *state));
        State::VARIANTS.iter().map(is)
    });
    page.family("platform_state", "1 for the state that a platform is in.", states);
    let successes =
        platforms().filter_map(|(platform, report, _)| Some((platform, report.last_success_at?.timestamp())));
    page.family("platform_last_success_seconds", "When receiving last proved to work.", successes);
    let sends = platforms().flat_map(|(platform, _, sends)| {
        sends.iter().map(move |(outcome, count)| (format!("{platform},outcome=\"{outcome}\""), count))
    });
    page.family("sends_total", "Attempts to send one part of a message.", sends);

    if let Some((queues, tokens)) = figures.stored {
        let depths = [
            ("inbox", queues.inbox),
            ("questions", queues.questions),
            ("outbox", queues.outbox),
            ("parked", queues.parked),
        ];
        page.family(
            "queue_depth",
            "What waits.",
            depths.map(|(name, depth)| (format!("queue=\"{name}\""), depth)),
        );
        let age = queues.oldest_in_outbox.map_or(0, |oldest| (Utc::now() - oldest).num_seconds().max(0));
        page.single("outbox_oldest_seconds", "The age of the oldest message that waits to be sent.", age);
        let spent =
            [("input", tokens.input), ("cached_input", tokens.cached_input), ("output", tokens.output)];
        let spent = spent.map(|(kind, count)| (format!("kind=\"{kind}\""), count));
        page.family("tokens_total", "Tokens spent by this home. Input includes cached input.", spent);
        let calls = [("known", tokens.priced_calls), ("unknown", tokens.unpriced_calls)];
        let calls = calls.map(|(price, count)| (format!("price=\"{price}\""), count));
        page.family("model_calls_total", "Model calls made by this home.", calls);
        // An unknown cost has no sample, since 0 would say that it was free.
        let is_known = tokens.priced_calls > 0 || tokens.unpriced_calls == 0;
        let cost = is_known.then(|| (String::new(), tokens.usd));
        page.family("cost_usd_total", "Dollars spent on the calls whose price is known.", cost);
    }
    page.0
}

impl Page {
    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }

    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP petasos_{name} {help}\n# TYPE petasos_{name} {kind}\n");
        for (labels, value) in samples {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            self.0 += &format!("petasos_{name}{labels} {value}\n");
        }
    }
}
