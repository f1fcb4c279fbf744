//! The promises that hold on every platform, each written once. A case takes the form that fits
//! what the platform's connector declares.

mod chatting;
mod largest_files;
mod operating;
mod table;

use std::ops::Deref;
use std::sync::Arc;

use petasos_adapter::{Admission, Capabilities, Connector};
use serde_json::json;

use crate::harness::{self, ADA, Person, Platform, Words, World};

macro_rules! platforms {
    ($($(#[$feature:meta])* $name:ident: $fake:ident = $connector:path,)*) => {
        $($(#[$feature])* mod $name {
            checks! { $fake = $connector:
                chatting::a_stranger_gets_no_download_and_no_model_call
                chatting::only_an_allowlist_makes_an_owner
                chatting::a_repeated_event_does_nothing_even_in_a_new_process
                chatting::what_is_sent_during_downtime_is_answered_once
                chatting::a_kill_around_a_send_loses_nothing_and_repeats_only_with_a_mark
                chatting::a_long_reply_arrives_whole_through_a_rate_limit
                chatting::files_go_both_ways
                chatting::no_crowd_is_pinged
                chatting::the_asker_approves_and_a_stranger_cannot
                chatting::a_preview_ends_as_the_full_text_once
                chatting::a_thread_is_followed_with_the_talk_that_was_missed
                chatting::a_mention_is_needed_only_among_several
                chatting::a_menu_has_buttons_or_says_what_to_type
                operating::send_works_without_a_gateway
                operating::it_works_as_a_home_channel
                operating::sethome_outlasts_the_gateway
                operating::setup_checks_its_credentials
                operating::it_is_in_doctor
                operating::ids_are_logged_unless_they_are_private
                operating::its_trouble_leaves_another_platform_alone
            }
        })*

        const CONNECTORS: &[Connector] = &[$($(#[$feature])* $connector),*];

        /// The first `count` platforms.
        async fn join(world: &mut World, count: usize) -> Vec<Subject> {
            let mut all = Vec::new();
            $($(#[$feature])* if all.len() < count {
                all.push(Subject::join::<harness::$fake>(world, $connector).await);
            })*
            all
        }
    };
}

macro_rules! checks {
    ($fake:ident = $connector:path: $($group:ident::$check:ident)*) => {
        $(#[tokio::test]
        async fn $check() {
            let mut world = super::World::stopped().await;
            let platform = super::Subject::join::<super::harness::$fake>(&mut world, $connector).await;
            super::$group::$check(&mut world, &platform).await;
        })*

        #[tokio::test]
        #[ignore = "moves files of up to 100 MiB"]
        async fn files_at_and_past_the_limits() {
            let mut world = super::World::stopped().await;
            let platform = super::Subject::join::<super::harness::$fake>(&mut world, $connector).await;
            super::largest_files::at_and_past_the_limits(&mut world, &platform).await;
        }
    };
}

// A platform that can be left out of the build has `#[cfg(feature = "...")]` above its line.
platforms! {
    telegram: Telegram = petasos_telegram::CONNECTOR,
    discord: Discord = petasos_discord::CONNECTOR,
    slack: Slack = petasos_slack::CONNECTOR,
    #[cfg(feature = "email")]
    email: Email = petasos_email::CONNECTOR,
    #[cfg(feature = "whatsapp")]
    whatsapp: WhatsApp = petasos_whatsapp::CONNECTOR,
    #[cfg(feature = "sms")]
    sms: Sms = petasos_sms::CONNECTOR,
    #[cfg(feature = "signal")]
    signal: SignalCli = petasos_signal::CONNECTOR,
    #[cfg(feature = "mattermost")]
    mattermost: Mattermost = petasos_mattermost::CONNECTOR,
    #[cfg(feature = "dingtalk")]
    dingtalk: DingTalk = petasos_dingtalk::CONNECTOR,
    #[cfg(feature = "qq")]
    qqbot: Qq = petasos_qq::CONNECTOR,
    #[cfg(feature = "matrix")]
    matrix: Matrix = petasos_matrix::CONNECTOR,
    #[cfg(feature = "feishu")]
    feishu: Feishu = petasos_feishu::CONNECTOR,
    #[cfg(feature = "homeassistant")]
    homeassistant: HomeAssistant = petasos_homeassistant::CONNECTOR,
}

/// A fake platform, and what its adapter declares.
struct Subject {
    fake: Arc<dyn Platform>,
    connector: Connector,
    can: Capabilities,
}

impl Deref for Subject {
    type Target = dyn Platform;

    fn deref(&self) -> &Self::Target {
        &*self.fake
    }
}

impl Subject {
    async fn join<Fake: Platform + 'static>(world: &mut World, connector: Connector) -> Self {
        Self { fake: Arc::new(Fake::join(world).await), connector, can: connector.capabilities }
    }

    /// Where no list makes Ada the owner, a setting does.
    fn make_ada_the_owner(&self, world: &World) {
        if self.connector.admission != Admission::Lists {
            let ada = format!("{}:{}", self.connector.name, self.user_id(ADA));
            world.home.set("access.roles", json!({ada: "owner"}));
        }
    }

    /// Whether several people can write in one chat, even if the bot hears only its mentions there.
    fn has_shared_chats(&self) -> bool {
        self.in_thread(ADA).place != self.in_private(ADA).place
    }

    /// A text that is meant for the bot, for `in_thread`.
    fn addressed(&self, text: &str) -> String {
        if self.has_shared_chats() { format!("@pbot {text}") } else { text.to_owned() }
    }

    /// As [`Person::chats`], also where the adapter puts words around a text.
    async fn chats(&self, person: &Person, text: &str) {
        match self.facts().verbatim {
            true => person.chats(text).await,
            false => _ = person.asks(text).await.has("echo: ").has(text),
        }
    }
}

#[tokio::test]
async fn trouble_on_half_of_the_platforms_leaves_the_others_alone() {
    let mut world = World::stopped().await;
    let platforms = join(&mut world, usize::MAX).await;
    let half = |first| platforms.iter().skip(first).step_by(2).collect::<Vec<_>>();

    operating::withstand(&mut world, &half(1), &half(0)).await;
}

async fn peak_memory_kb(platforms: usize) -> u64 {
    let mut world = World::stopped().await;
    let platforms = join(&mut world, platforms).await;
    world.daemon.spawn(&["gateway", "run"]);
    for platform in &platforms {
        platform.connects_after(0).await;
        for _ in 0..20 {
            platform.chats(&platform.in_private(ADA), "Hello").await;
        }
    }
    let peak = world.daemon.peak_memory_kb();
    println!("peak resident memory with {} platforms: {:.1} MB", platforms.len(), peak as f64 / 1024.0);
    peak
}

#[tokio::test]
#[ignore = "measures a release build, named by E2E_BINARY"]
async fn telegram_discord_and_slack_together_stay_within_32_mb() {
    assert!(peak_memory_kb(3).await <= 32 * 1024);
}

#[tokio::test]
#[ignore = "measures a release build, named by E2E_BINARY"]
async fn all_platforms_answer_together_and_the_peak_is_printed() {
    peak_memory_kb(usize::MAX).await;
}
