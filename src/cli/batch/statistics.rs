//! Counts and sums. They come from the output's lines alone, so they are right after any stop.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::plan::{Key, Plan};
use super::results::Results;
use crate::domain::text;
use crate::store::Tally;

const TOOLS_SHOWN: usize = 10;

/// The part of a result that is read back.
#[derive(Serialize, Deserialize)]
pub(super) struct Figures {
    pub(super) key: Key,
    pub(super) completed: bool,
    pub(super) exit_reason: String,
    pub(super) tool_stats: BTreeMap<String, ToolCounts>,
    pub(super) usage: Tally,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct ToolCounts {
    pub(super) count: u32,
    pub(super) success: u32,
    pub(super) failure: u32,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Totals {
    pub(super) results: usize,
    pub(super) failed: usize,
    exit_reasons: BTreeMap<String, usize>,
    tool_statistics: BTreeMap<String, ToolCounts>,
    pub(super) usage: Tally,
}

/// How far the input is dealt with.
#[derive(Serialize)]
pub(super) struct Standing {
    prompts: usize,
    completed: usize,
    failed: usize,
    unfinished: usize,
    bad_lines: usize,
}

impl Totals {
    /// The figures may come from a file that was edited, so nothing overflows.
    pub(super) fn add(&mut self, figures: &Figures) {
        self.results += 1;
        self.failed += usize::from(!figures.completed);
        *self.exit_reasons.entry(figures.exit_reason.clone()).or_default() += 1;
        for (tool, more) in &figures.tool_stats {
            let counts = self.tool_statistics.entry(tool.clone()).or_default();
            counts.count = counts.count.saturating_add(more.count);
            counts.success = counts.success.saturating_add(more.success);
            counts.failure = counts.failure.saturating_add(more.failure);
        }
        let (sum, more) = (self.usage, figures.usage);
        self.usage = Tally {
            calls: sum.calls.saturating_add(more.calls),
            input_tokens: sum.input_tokens.saturating_add(more.input_tokens),
            cached_input_tokens: sum.cached_input_tokens.saturating_add(more.cached_input_tokens),
            output_tokens: sum.output_tokens.saturating_add(more.output_tokens),
            cost_usd: sum.cost_usd.into_iter().chain(more.cost_usd).reduce(|sum, more| sum + more),
            unpriced_calls: sum.unpriced_calls.saturating_add(more.unpriced_calls),
            estimated_calls: sum.estimated_calls.saturating_add(more.estimated_calls),
        };
    }

    pub(super) fn cost(&self) -> String {
        match (self.usage.cost_usd.map(text::dollars), self.usage.unpriced_calls) {
            (known, 0) => known.unwrap_or_else(|| text::dollars(0.0)),
            (Some(known), _) => format!("at least {known}"),
            (None, _) => "unknown".to_owned(),
        }
    }
}

impl Standing {
    pub(super) fn of(plan: &Plan, results: &Results) -> Self {
        let unfinished = plan.pending - (results.totals.results - results.earlier.results);
        let failed = plan.failed_earlier + results.totals.failed - results.earlier.failed;
        let (prompts, bad_lines) = (plan.prompts, plan.bad_lines);
        Self { prompts, completed: prompts - unfinished - failed, failed, unfinished, bad_lines }
    }

    pub(super) fn summary(&self, results: &Results) -> String {
        let (totals, usage) = (&results.totals, results.totals.usage);
        let mut lines = vec![
            format!("Completed {} of {} prompt(s).", self.completed, self.prompts),
            format!(
                "Model calls: {}; tokens: {} in, {} out; cost: {}",
                text::count(usage.calls),
                text::count(usage.input_tokens),
                text::count(usage.output_tokens),
                totals.cost()
            ),
        ];
        let mut tools: Vec<_> = totals.tool_statistics.iter().collect();
        tools.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.count));
        lines.extend(tools.iter().take(TOOLS_SHOWN).map(|(tool, counts)| {
            format!("  {}: {} call(s), {} failed", text::one_line(tool, 64), counts.count, counts.failure)
        }));
        lines.push(format!("Results: {}", results.trajectories().display()));
        lines.join("\n")
    }

    /// All that went wrong, a line each. `stop` is why the run ended early.
    pub(super) fn verdict(&self, stop: Option<String>) -> Result<(), String> {
        let counted = [
            (self.bad_lines, "bad line(s) were skipped"),
            (self.failed, "prompt(s) ended without a whole answer; see \"error\" in their results"),
            (self.unfinished, "prompt(s) are not finished; run the same command again to go on"),
        ];
        let counted = counted.iter().filter(|(count, _)| *count > 0);
        let problems = (stop.map(|why| format!("the run stopped early: {why}")).into_iter())
            .chain(counted.map(|(count, what)| format!("{count} {what}")));
        problems.reduce(|all, next| format!("{all}\n{next}")).map_or(Ok(()), Err)
    }
}
