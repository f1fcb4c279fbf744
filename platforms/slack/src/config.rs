//! The `slack` settings, and the addresses that they allow.

use petasos_adapter::{AccountId, Settings, digest};
use secrecy::{ExposeSecret, SecretString};
use slack_morphism::SlackClientHttpApiUri;
use url::Url;

const FILE_HOSTS: [&str; 2] = ["files.slack.com", "files-origin.slack.com"];

pub(crate) struct Config {
    /// One for each workspace; never empty.
    pub bot_tokens: Vec<SecretString>,
    /// Only receiving needs it.
    pub app_token: Option<SecretString>,
    /// Ends in `/api`. `None` is the real service.
    pub base_url: Option<Url>,
    pub reply_in_thread: bool,
    pub strict_mention: bool,
    pub reactions: bool,
    pub mass_pings: bool,
}

impl Config {
    pub fn read(settings: &dyn Settings) -> Option<Self> {
        let bot_tokens = settings.secret("token", Some("SLACK_BOT_TOKEN"));
        let app_token = settings.secret("app_token", Some("SLACK_APP_TOKEN"));
        let flag = |key, variable, default| settings.flag(key, Some(variable)).unwrap_or(default);
        let mut config = Self {
            bot_tokens: bot_tokens.iter().flat_map(tokens).collect(),
            app_token: app_token.iter().flat_map(tokens).next(),
            base_url: None,
            reply_in_thread: flag("reply_in_thread", "SLACK_REPLY_IN_THREAD", true),
            strict_mention: flag("strict_mention", "SLACK_STRICT_MENTION", false),
            reactions: flag("reactions", "SLACK_REACTIONS", true),
            mass_pings: flag("allow_mentions.everyone", "SLACK_ALLOW_MENTION_EVERYONE", false),
        };
        if let Some(text) = settings.text("base_url", None).filter(|text| !text.trim().is_empty()) {
            config.base_url = Url::parse(text.trim().trim_end_matches('/')).ok().filter(|url| {
                matches!(url.scheme(), "http" | "https")
                    && url.path().ends_with("/api")
                    && url.as_str().ends_with(url.path())
            });
            if config.base_url.is_none() {
                // Running on the default instead would send the tokens elsewhere.
                let problem = "write a URL that ends in /api, such as http://127.0.0.1:8082/api";
                settings.reject("base_url", None, problem);
                return None;
            }
        }
        (!config.bot_tokens.is_empty()).then_some(config)
    }

    /// Stands for the app, so that cursors outlive a new token or a further workspace.
    pub fn account(&self) -> AccountId {
        let token = self.app_token.as_ref().or(self.bot_tokens.first());
        let token = token.map_or("", |token| token.expose_secret());
        let app = token.strip_prefix("xapp-1-").and_then(|rest| rest.split_once('-'));
        AccountId::new(digest(app.map_or(token, |(app, _)| app)))
    }

    pub fn base(&self) -> Option<Url> {
        self.base_url.clone().or_else(|| SlackClientHttpApiUri::SLACK_API_URI_STR.parse().ok())
    }

    /// Whether to follow the API to a socket or an upload at `url`. No token goes there.
    pub fn may_visit(&self, url: &Url) -> bool {
        match self.stand_in() {
            Some(_) => !is_slack(url),
            None => url.scheme() == "https",
        }
    }

    /// Whether a download from `url` may carry the bot token.
    pub fn may_download(&self, url: &Url) -> bool {
        match self.stand_in() {
            Some(base) => url.origin() == base.origin(),
            None => url.scheme() == "https" && url.host_str().is_some_and(|host| FILE_HOSTS.contains(&host)),
        }
    }

    fn stand_in(&self) -> Option<&Url> {
        self.base_url.as_ref().filter(|base| !is_slack(base))
    }
}

fn is_slack(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    host == "slack.com" || host.ends_with(".slack.com")
}

fn tokens(list: &SecretString) -> impl Iterator<Item = SecretString> {
    let words = list.expose_secret().split(|c: char| c == ',' || c.is_whitespace());
    words.filter(|token| !token.is_empty()).map(SecretString::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(base_url: Option<&str>, app_token: &str) -> Config {
        Config {
            bot_tokens: vec!["xoxb-1".into()],
            app_token: Some(app_token.into()),
            base_url: base_url.map(|url| url.parse().unwrap()),
            reply_in_thread: true,
            strict_mention: false,
            reactions: true,
            mass_pings: false,
        }
    }

    #[test]
    fn the_bot_token_goes_only_to_slacks_file_hosts_or_the_base() {
        let (real, local) = (config(None, ""), config(Some("http://127.0.0.1:81/api"), ""));
        for (url, from_real, from_local) in [
            ("https://files.slack.com/a", true, false),
            ("http://files.slack.com/a", false, false),
            ("https://files.slack.com.example/a", false, false),
            ("https://files.slack.com@files.example/a", false, false),
            ("http://127.0.0.1:81/a", false, true),
            ("http://127.0.0.1:82/a", false, false),
        ] {
            let url = url.parse().unwrap();
            assert_eq!((real.may_download(&url), local.may_download(&url)), (from_real, from_local), "{url}");
        }
    }

    #[test]
    fn a_stand_in_cannot_lead_to_the_real_service() {
        let socket = "https://wss-primary.slack.com/link".parse().unwrap();
        assert!(config(None, "").may_visit(&socket));
        assert!(!config(Some("http://127.0.0.1:81/api"), "").may_visit(&socket));
    }

    #[test]
    fn the_account_follows_the_app() {
        let account = |token| config(None, token).account();
        assert_eq!(account("xapp-1-A1-11-old"), account("xapp-1-A1-12-new"));
        assert_ne!(account("xapp-1-A1-11-old"), account("xapp-1-A2-11-old"));
    }
}
