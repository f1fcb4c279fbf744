//! What the operator can count on.

use petasos_adapter::Admission;
use serde_json::Value;

use super::Subject;
use crate::harness::{ADA, BOB, Discord, EVE, Fault, Words, World};

/// Lets the platform take a message for Ada, and leaves no gateway running.
async fn open_adas_chat(world: &mut World, platform: &Subject) {
    if !platform.facts().speaks_first {
        world.connect().await;
        platform.chats(&platform.in_private(ADA), "Hello").await;
        world.daemon.stop().await;
    }
}

pub async fn send_works_without_a_gateway(world: &mut World, platform: &Subject) {
    open_adas_chat(world, platform).await;
    let (ada, chart, connections) =
        (platform.in_private(ADA), world.home.path("chart.bin"), platform.connections());
    let target = format!("{}:{}", platform.connector.name, platform.chat_id(ada.place));
    world.home.write("chart.bin", [0, 255]);

    let with_file = world.cli(&["send", "-t", &target, "-f", chart.to_str().unwrap(), "Disk full"]).await;

    if platform.can.max_upload > 0 {
        with_file.success();
        ada.hears("Disk full").await;
        assert_eq!(*ada.gets_file("chart.bin").await.bytes, [0, 255]);
    } else {
        assert_ne!(with_file.code, Some(0));
        with_file.stderr.has("takes no files");
        world.cli(&["send", "-t", &target, "Only words"]).await.success();
        ada.hears("Only words").await;
    }
    assert_eq!(platform.connections(), connections, "it must not take the bot's events");
}

pub async fn it_works_as_a_home_channel(world: &mut World, platform: &Subject) {
    open_adas_chat(world, platform).await;
    let (ada, connector) = (platform.in_private(ADA), platform.connector);
    let prefix = connector.prefix.map_or(connector.name.to_uppercase(), str::to_owned);
    let variable = connector.home_variable.map_or(format!("{prefix}_HOME_CHANNEL"), str::to_owned);
    world.home.set_env(&variable, &platform.chat_id(ada.place));
    world.connect().await;

    world.cli(&["send", "-t", connector.name, "Disk full"]).await.success();

    ada.hears_up_to("Disk full").await;
    world.daemon.log().lacks(&variable);
}

/// Where no person writes, no chat becomes home by itself.
pub async fn sethome_outlasts_the_gateway(world: &mut World, platform: &Subject) {
    platform.make_ada_the_owner(world);
    world.connect().await;
    let (ada, send) = (platform.in_thread(ADA), ["send", "-t", platform.connector.name, "Disk full"]);
    if platform.connector.admission == Admission::Events {
        platform.chats(&ada, "Hello").await;
        world.cli(&send).await.stderr.has("has no home channel");
        return;
    }
    ada.asks(&platform.addressed("/sethome")).await.has("now the home channel");
    world.daemon.stop().await;

    world.cli(&send).await.success();

    ada.hears("Disk full").await;
}

pub async fn setup_checks_its_credentials(world: &mut World, platform: &Subject) {
    let (name, ada) = (platform.connector.name, platform.user_id(ADA));
    let setup = ["gateway", "setup", "--platform", name, "--owner", &ada];

    world.cli(&setup).await.success();

    let people = world.cli(&["people", "list", "--json"]).await.list();
    let is_ada = |person: &&Value| person["account"] == format!("{name}:{ada}");
    assert_eq!(people.iter().find(is_ada).unwrap()["role"], "owner");
    if let Some((variable, revoked)) = revoked(platform) {
        world.home.set_env(variable, &revoked);
        world.cli(&setup).await.exits(1).has(variable).lacks(&revoked);
    }
}

pub async fn it_is_in_doctor(world: &mut World, platform: &Subject) {
    let verdict = async |world: &World| {
        let report: Vec<Value> =
            serde_json::from_str(&world.cli(&["doctor", "--json"]).await.stdout).unwrap();
        let own = report.iter().find(|verdict| verdict["check"] == platform.connector.name);
        own.unwrap_or_else(|| panic!("{report:#?}")).clone()
    };
    let sound = verdict(world).await;
    assert_eq!(sound["status"], "ok", "{sound}");

    if let Some((variable, revoked)) = revoked(platform) {
        world.home.set_env(variable, &revoked);
        let faulty = verdict(world).await;
        assert_eq!(faulty["status"], "fail", "{faulty}");
        faulty.to_string().has(variable).lacks(&revoked);
    }
    assert_eq!(platform.connections(), 0, "it must not take the bot's events");
}

pub async fn ids_are_logged_unless_they_are_private(world: &mut World, platform: &Subject) {
    world.home.set("logging.level", "debug");
    platform.make_ada_the_owner(world);
    world.connect().await;
    let ada = platform.in_private(ADA);
    platform.in_private(EVE).says("Let me in");
    platform.inject(Fault::RateLimit(1).on(platform.facts().send).times(1));

    platform.chats(&ada, "Hello").await;
    let metrics = world.daemon.get("/metrics").await.1;
    world.daemon.stop().await;

    let log = world.daemon.log();
    if platform.connector.private_ids {
        for id in [ADA, BOB, EVE].map(|user| platform.user_id(user)) {
            log.has(&format!("{}:", platform.connector.name)).lacks(id.trim_start_matches('+'));
            metrics.lacks(id.trim_start_matches('+'));
        }
    } else {
        log.has(&platform.user_id(ADA));
    }
}

pub async fn its_trouble_leaves_another_platform_alone(world: &mut World, platform: &Subject) {
    let other = match platform.connector.name {
        "telegram" => Subject::join::<Discord>(world, petasos_discord::CONNECTOR).await,
        _ => super::join(world, 1).await.remove(0),
    };
    withstand(world, &[platform], &[&other]).await;
}

fn revoked(platform: &Subject) -> Option<(&'static str, String)> {
    let (variable, token) = platform.facts().token;
    (!variable.is_empty()).then(|| (variable, format!("{token}revoked")))
}

/// The troubled lose their credentials, then cannot connect, and then meet a rate limit.
pub async fn withstand(world: &mut World, troubled: &[&Subject], others: &[&Subject]) {
    // A member, since the owner would also hear of the trouble.
    let others_chat = async || {
        for other in others {
            other.chats(&other.in_private(BOB), "Still here").await;
        }
    };
    let start = async |world: &mut World| {
        let before: Vec<usize> = others.iter().map(|other| other.connections()).collect();
        world.daemon.spawn(&["gateway", "run"]);
        for (other, before) in others.iter().zip(before) {
            other.connects_after(before).await;
        }
    };

    let revoked: Vec<_> = troubled.iter().filter_map(|platform| revoked(platform)).collect();
    revoked.iter().for_each(|(variable, token)| world.home.set_env(variable, token));
    start(world).await;
    for (variable, _) in &revoked {
        world.daemon.logs(variable).await;
    }
    others_chat().await;
    world.daemon.stop().await;
    for (variable, token) in &revoked {
        world.daemon.log().lacks(token);
        world.home.set_env(variable, token.trim_end_matches("revoked"));
    }

    let connections: Vec<usize> = troubled.iter().map(|platform| platform.connections()).collect();
    let dialling = || troubled.iter().filter(|platform| !platform.facts().connect.is_empty());
    dialling().for_each(|platform| platform.inject(Fault::SERVER_ERROR.on(platform.facts().connect)));
    start(world).await;
    for platform in dialling() {
        platform.failed(platform.facts().connect, 1).await;
    }
    others_chat().await;
    troubled.iter().for_each(|platform| platform.heal());

    for (platform, connections) in troubled.iter().zip(connections) {
        platform.connects_after(connections).await;
        let (send, failures) = (platform.facts().send, platform.failures(platform.facts().send));
        platform.inject(Fault::RateLimit(1).on(send));
        platform.in_private(BOB).says("Back again");
        platform.failed(send, failures + 1).await;
    }
    others_chat().await;
    troubled.iter().for_each(|platform| platform.heal());
    for platform in troubled {
        platform.in_private(BOB).hears("echo: ").await.has("Back again");
    }
}
