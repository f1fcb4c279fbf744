//! What a model costs, and how much it can read.

use serde::{Deserialize, Serialize};

use super::Model;
use super::catalogue::Facts;
use crate::config::Node;
use crate::domain::{Usage, text};

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Price {
    pub(super) input: f64,
    pub(super) output: f64,
    pub(super) cached_input: f64,
    pub(super) cache_write: f64,
}

impl Price {
    /// In dollars.
    pub(crate) fn cost(&self, usage: &Usage) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cached_input).saturating_sub(usage.cache_write);
        let parts = [
            (fresh, self.input),
            (usage.cached_input, self.cached_input),
            (usage.cache_write, self.cache_write),
            (usage.output, self.output),
        ];
        parts.iter().map(|(tokens, rate)| f64::from(*tokens) * rate).sum::<f64>() / 1e6
    }

    /// The `price` below `section`. A rate for the cache that is not given is that of other input.
    pub(super) fn read(section: &Node) -> Option<Self> {
        let node = section.node("price");
        let rates = ["input", "output", "cached_input", "cache_write"].map(|name| node.get::<f64>(name));
        let is_sound = rates.iter().flatten().all(|rate| (0.0..1e6).contains(rate));
        match rates {
            [None, None, None, None] => None,
            [Some(input), Some(output), cached, written] if is_sound => Some(Self {
                input,
                output,
                cached_input: cached.unwrap_or(input),
                cache_write: written.unwrap_or(input),
            }),
            _ => {
                node.reject("", "needs input and output, each 0 or more, in dollars for a million tokens");
                None
            }
        }
    }
}

impl Model {
    /// Its window and price, as a plain sentence.
    pub(crate) fn terms(&self) -> String {
        let window = self.context_length().map(|tokens| format!("{} tokens", text::count(tokens.into())));
        let price = self.price().map(|Price { input, output, .. }| {
            format!("{} in and {} out for a million tokens", text::dollars(input), text::dollars(output))
        });
        let [window, price] = [window, price].map(|fact| fact.unwrap_or_else(|| "unknown".to_owned()));
        format!("Its window is {window}, and its price is {price}.")
    }
}

/// Provider, model, the longest prompt, then the rates for input, output, cached input and cache writes.
/// From the table in LiteLLM 1.114.2. Models whose rates rise with the prompt's length are left out.
#[rustfmt::skip]
const BUILT_IN: &[(&str, &str, u32, [f64; 4])] = &[
    ("anthropic", "claude-haiku-4-5", 200_000, [1.0, 5.0, 0.1, 1.25]),
    ("anthropic", "claude-sonnet-4-5", 200_000, [3.0, 15.0, 0.3, 3.75]),
    ("anthropic", "claude-sonnet-4-6", 1_000_000, [3.0, 15.0, 0.3, 3.75]),
    ("anthropic", "claude-sonnet-5", 1_000_000, [2.0, 10.0, 0.2, 2.5]),
    ("anthropic", "claude-sonnet-5-5", 1_000_000, [2.0, 10.0, 0.1, 2.5]),
    ("anthropic", "claude-opus-4-5", 200_000, [5.0, 25.0, 0.5, 6.25]),
    ("anthropic", "claude-opus-4-6", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    ("anthropic", "claude-opus-4-7", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    ("anthropic", "claude-opus-4-8", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    ("anthropic", "claude-opus-5", 1_000_000, [5.0, 25.0, 0.5, 6.25]),
    ("anthropic", "claude-opus-5-5", 1_000_000, [4.0, 20.0, 0.2, 5.0]),
    ("openai-api", "gpt-4o", 128_000, [2.5, 10.0, 1.25, 2.5]),
    ("openai-api", "gpt-4o-mini", 128_000, [0.15, 0.6, 0.075, 0.15]),
    ("openai-api", "gpt-4.1", 1_047_576, [2.0, 8.0, 0.5, 2.0]),
    ("openai-api", "gpt-4.1-mini", 1_047_576, [0.4, 1.6, 0.1, 0.4]),
    ("openai-api", "gpt-4.1-nano", 1_047_576, [0.1, 0.4, 0.025, 0.1]),
    ("openai-api", "gpt-5", 272_000, [1.25, 10.0, 0.125, 1.25]),
    ("openai-api", "gpt-5-mini", 272_000, [0.25, 2.0, 0.025, 0.25]),
    ("openai-api", "gpt-5-nano", 272_000, [0.05, 0.4, 0.005, 0.05]),
    ("openai-api", "gpt-5.1", 272_000, [1.25, 10.0, 0.125, 1.25]),
    ("openai-api", "gpt-5.2", 272_000, [1.75, 14.0, 0.175, 1.75]),
    ("openai-api", "gpt-5.4-mini", 272_000, [0.75, 4.5, 0.075, 0.75]),
    ("openai-api", "gpt-5.4-nano", 272_000, [0.2, 1.25, 0.02, 0.2]),
    ("deepseek", "deepseek-v4-flash", 1_000_000, [0.3, 1.2, 0.006, 0.3]),
    ("deepseek", "deepseek-v4-pro", 1_000_000, [1.32, 3.96, 0.044, 1.32]),
];

pub(super) fn built_in(provider: &str, name: &str) -> Facts {
    // Anthropic's names are short for one with a date. OpenAI's dated ones, written otherwise, can cost more.
    let is_date = |end: &str| end.len() == 8 && end.bytes().all(|byte| byte.is_ascii_digit());
    let name = name.rsplit_once('-').filter(|(_, end)| is_date(end)).map_or(name, |(name, _)| name);
    let row = BUILT_IN.iter().find(|row| (row.0, row.1) == (provider, name));
    row.map_or_else(Facts::default, |&(.., window, [input, output, cached_input, cache_write])| Facts {
        context_length: Some(window),
        price: Some(Price { input, output, cached_input, cache_write }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dated_name_has_the_price_of_its_short_form_only_where_they_are_one_model() {
        let input = |provider, name| built_in(provider, name).price.map(|price| price.input);
        assert_eq!(input("anthropic", "claude-haiku-4-5-20251001"), Some(1.0));
        assert_eq!(input("anthropic", "claude-opus-5-9"), None);
        assert_eq!(input("openai-api", "gpt-4o-2024-05-13"), None);
    }
}
