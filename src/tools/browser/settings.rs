//! The `browser` section of the settings.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

use super::attach;
use crate::config::{Config, Home, expand_tilde};
use crate::sandbox::programs;
use crate::tools::web::Fetcher;

const NAMES: [&str; 5] = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"];
const ON_A_MAC: &str = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome";

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(super) enum DialogPolicy {
    /// The call that opens the dialog says how to answer it.
    MustRespond,
    AutoDismiss,
    AutoAccept,
}

pub(super) struct Settings {
    pub(super) home: Home,
    pub(super) fetcher: Arc<Fetcher>,
    pub(super) endpoint: Option<Url>,
    pub(super) idle: Duration,
    pub(super) patience: Duration,
    pub(super) most_running: usize,
    pub(super) dialogs: DialogPolicy,
    named: Option<PathBuf>,
    found: OnceLock<Option<PathBuf>>,
    /// `ALL_PROXY`, `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`.
    proxies: [String; 4],
}

impl Settings {
    pub(super) fn from_config(config: &Config) -> Self {
        let endpoint = |name: &str, written: Option<String>| {
            let written = written.filter(|written| !written.trim().is_empty())?;
            attach::endpoint(&written).map_err(|problem| config.reject(name, problem)).ok()
        };
        let idle = config.var::<u64>("BROWSER_INACTIVITY_TIMEOUT").map(|seconds| seconds.clamp(1, 86_400));
        let idle = config.bounded("browser.inactivity_timeout", 1..=86_400).or(idle);
        let named = config.var::<PathBuf>("AGENT_BROWSER_EXECUTABLE_PATH");
        let named = config.get::<PathBuf>("browser.executable_path").or(named);
        let private = config.get("browser.allow_private_urls") == Some(true);
        let proxy = |name: &str| config.var::<String>(name).or(config.var(&name.to_lowercase()));
        Self {
            home: config.home().clone(),
            fetcher: Arc::new(Fetcher::from_config(config).allowing_private(private)),
            endpoint: endpoint("BROWSER_CDP_URL", config.var("BROWSER_CDP_URL"))
                .or(endpoint("browser.cdp_url", config.get("browser.cdp_url"))),
            idle: Duration::from_secs(idle.unwrap_or(120)),
            patience: Duration::from_secs(config.bounded("browser.command_timeout", 1..=600).unwrap_or(30)),
            most_running: config.bounded("browser.max_running", 1..=64).unwrap_or(3) as usize,
            dialogs: config.choice("browser.dialog_policy").unwrap_or(DialogPolicy::MustRespond),
            named: named.and_then(|path| expand_tilde(&path)).filter(|path| !path.as_os_str().is_empty()),
            found: OnceLock::new(),
            proxies: ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"]
                .map(|name| proxy(name).unwrap_or_default()),
        }
    }

    /// Looks once, when first asked. The error says how to supply the program.
    pub(super) fn program(&self) -> Result<&PathBuf, String> {
        self.found.get_or_init(|| self.search()).as_ref().ok_or_else(|| match &self.named {
            Some(named) => {
                format!("there is no program {}; correct browser.executable_path", named.display())
            }
            None => "Chromium is not on PATH. Install it or set browser.executable_path, then /reload; \
                     or attach to a running one with /browser connect"
                .to_owned(),
        })
    }

    fn search(&self) -> Option<PathBuf> {
        let names = match &self.named {
            Some(named) => vec![named.clone()],
            None => NAMES.iter().chain([&ON_A_MAC]).map(PathBuf::from).collect(),
        };
        names.into_iter().find_map(|name| programs::find(name, programs::on_path()))
    }

    pub(super) fn upstream(&self) -> Matcher {
        let [all, http, https, no] = self.proxies.clone();
        Matcher::builder().all(all).http(http).https(https).no(no).build()
    }

    /// Whether a browser that was started under `earlier` may go on.
    pub(super) fn can_keep(&self, earlier: &Self) -> bool {
        self.fetcher.has_rules_of(&earlier.fetcher)
            && (&self.named, &self.proxies, &self.endpoint)
                == (&earlier.named, &earlier.proxies, &earlier.endpoint)
    }
}
