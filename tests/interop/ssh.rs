//! OpenSSH's client and server, on loopback, with keys and settings of their own.

use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use tokio::io::{AsyncBufReadExt, BufReader};

use super::from_script;
use crate::harness::{ADA, Words, World, in_time};
use crate::other_machines::{self as scenes, Far};
use crate::terminal::run;

async fn through_sshd() -> (World, Far) {
    let mut far = Far::new();
    for key in ["host_key", "user_key"] {
        let made = Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(far.path(key))
            .status();
        assert!(made.unwrap().success());
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let folder = far.path("").display().to_string();
    let server = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {folder}host_key\nAuthorizedKeysFile {folder}user_key.pub\n\
         PidFile none\nStrictModes no\nUsePAM no\nAuthenticationMethods publickey\nPermitUserRC no\n\
         SetEnv HOME={folder}home TMPDIR={folder}tmp\nLogLevel INFO\n"
    );
    fs::write(far.path("sshd_config"), server).unwrap();
    let host_key = fs::read_to_string(far.path("host_key.pub")).unwrap();
    fs::write(far.path("known_hosts"), format!("[127.0.0.1]:{port} {host_key}")).unwrap();
    let client =
        format!("UserKnownHostsFile {folder}known_hosts\nGlobalKnownHostsFile none\nIdentitiesOnly yes\n");
    fs::write(far.path("ssh_config"), client).unwrap();

    let mut sshd = tokio::process::Command::new(from_script("INTEROP_SSHD"));
    sshd.args(["-D", "-e", "-f"]).arg(far.path("sshd_config")).stderr(Stdio::piped()).kill_on_drop(true);
    let mut log = BufReader::new(far.server.insert(sshd.spawn().unwrap()).stderr.take().unwrap()).lines();
    in_time("sshd's start", log.next_line()).await.unwrap().unwrap().has("listening");
    tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });

    let mut world = far.world("ssh", &format!("ssh -F {folder}ssh_config")).await;
    world.home.set_env("TERMINAL_SSH_HOST", "127.0.0.1");
    world.home.set_env("TERMINAL_SSH_PORT", &port.to_string());
    world.home.set_env("TERMINAL_SSH_KEY", &format!("{folder}user_key"));
    world.connect().await;
    (world, far)
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn commands_and_background_processes() {
    let (mut world, far) = through_sshd().await;
    scenes::commands_run_there(&mut world, &far).await;
    scenes::background_commands_take_input(&world).await;
    run(&world, &world.telegram.dm(ADA), "echo $SSH_CONNECTION").await.has("127.0.0.1");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn files_and_media() {
    let (world, far) = through_sshd().await;
    scenes::files_are_there(&world, &far).await;
    scenes::files_travel_both_ways(&world, &far).await;
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn every_ending_reaches_the_other_side() {
    let (mut world, _far) = through_sshd().await;
    scenes::stop_ends_the_tree(&world).await;
    scenes::a_time_limit_and_a_killed_gateway_end_the_tree(&mut world).await;
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn stop_reaches_a_sub_agents_command() {
    let (world, far) = through_sshd().await;
    scenes::stop_ends_a_sub_agents_tree(&world).await;
    assert!(far.path("home/by-the-child").exists());
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn an_unknown_host_is_refused() {
    let (world, far) = through_sshd().await;
    fs::write(far.path("known_hosts"), "").unwrap();
    run(&world, &world.telegram.dm(ADA), "true")
        .await
        .has("Host key verification failed")
        .has("connect once");
}

/// Takes longer than the other side waits without a heartbeat.
#[tokio::test]
#[ignore = "needs sshd"]
async fn heartbeats_keep_a_quiet_command_alive() {
    let (world, _far) = through_sshd().await;
    run(&world, &world.telegram.dm(ADA), "sleep 100; echo awake").await.has("awake\n[exit code 0]");
}
