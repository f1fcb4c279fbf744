//! `security.website_blocklist`: sites that the owner wants no tool to reach.

use url::Url;

use crate::config::Config;

#[derive(Default, PartialEq)]
pub(super) struct Blocklist(Vec<String>);

impl Blocklist {
    pub(super) fn from_config(config: &Config) -> Self {
        const DOMAINS: &str = "security.website_blocklist.domains";
        let written: Vec<String> = config.get(DOMAINS).unwrap_or_default();
        if config.get("security.website_blocklist.enabled") != Some(true) {
            return Self::default();
        }
        let read = |written: &String| {
            rule(written).or_else(|| {
                config.reject(
                    DOMAINS,
                    format!("{written:?} must be a host, such as example.com or *.example.com"),
                );
                None
            })
        };
        Self(written.iter().filter_map(read).collect())
    }

    pub(super) fn holds(&self, url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        self.0.iter().any(|rule| match rule.strip_prefix('*') {
            Some(ending) => host.ends_with(ending),
            None => {
                host.strip_suffix(rule.as_str()).is_some_and(|start| start.is_empty() || start.ends_with('.'))
            }
        })
    }
}

/// In the form in which a URL holds its host.
fn rule(written: &str) -> Option<String> {
    let written = written.trim().split_once("://").map_or(written.trim(), |(_, rest)| rest);
    let (wildcard, name) = written.strip_prefix("*.").map_or(("", written), |name| ("*.", name));
    let url = Url::parse(&format!("http://{name}")).ok()?;
    let host = url.host_str().filter(|host| !host.contains('*'))?.trim_matches('.');
    Some(format!("{wildcard}{}", host.strip_prefix("www.").unwrap_or(host)))
}
