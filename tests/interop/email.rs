//! Dovecot and aiosmtpd, over TLS. Mail reaches the inbox as from a mail server: as a file in the
//! Maildir, under the `Authentication-Results` header that such a server adds.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use mail_parser::{MessageParser, MimeHeaders};
use serde_json::json;
use tempfile::TempDir;

use super::from_script;
use crate::email::id_of;
use crate::harness::email::{ADDRESS, PASSWORD, address, letter, letter_with_file, set_account};
use crate::harness::{ADA, EVE, Reply, Words, World, eventually};

struct Servers {
    script: Child,
    folder: TempDir,
    /// IMAP with TLS, IMAP with STARTTLS, and SMTP.
    ports: Vec<String>,
    heard: usize,
}

impl Servers {
    async fn start() -> (World, Self) {
        let (mut world, folder) = (World::stopped().await, TempDir::new().unwrap());
        let mut command = Command::new(from_script("INTEROP_EMAIL_PYTHON"));
        command.args(["tests/interop/mail_servers.py", &from_script("INTEROP_DOVECOT")]);
        command.arg(folder.path()).args([ADDRESS, PASSWORD]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = command.spawn().unwrap();
        let ports = BufReader::new(script.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let servers = Self { script, folder, ports: ports.split(' ').map(str::to_owned).collect(), heard: 0 };
        servers.use_imap(&world, "imaps", 0);
        set_account(&world);
        world.home.set_env("EMAIL_ALLOWED_USERS", &address(ADA));
        world.daemon.env.insert("SSL_CERT_FILE", servers.path("ca.pem").into());
        (world, servers)
    }

    fn use_imap(&self, world: &World, scheme: &str, port: usize) {
        let (imap, smtp) = (&self.ports[port], &self.ports[2]);
        let url = format!("{scheme}://127.0.0.1:{imap}?smtp=smtp+starttls://127.0.0.1:{smtp}");
        world.home.set("platforms.email.extra.base_url", url);
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn deliver(&self, mail: &str) {
        let name = chrono::Utc::now().format("%s.M%6f.mail").to_string();
        fs::write(self.path("Maildir/tmp").join(&name), mail).unwrap();
        fs::rename(self.path("Maildir/tmp").join(&name), self.path("Maildir/new").join(&name)).unwrap();
    }

    fn ada_writes(&self, subject: &str) {
        self.deliver(&letter(ADA, &format!("Message-ID: <{subject}@x>\nSubject: {subject}\n"), "Hello"));
    }

    /// The next mail that was submitted, which must be for Ada.
    async fn next(&mut self) -> String {
        let path = self.path(&format!("sent/{}", self.heard));
        self.heard += 1;
        let mail = eventually("a mail", async || fs::read_to_string(&path).ok()).await;
        mail.has("Delivered-To: ada@people.example\r\n");
        mail
    }

    /// Also proves that no other mail was on its way.
    async fn ada_chats(&mut self, subject: &str) {
        self.ada_writes(subject);
        self.next().await.has(&format!("echo: [Subject: {subject}]"));
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        // This closes its stdin first.
        self.script.wait().ok();
    }
}

async fn connect(world: &mut World) {
    let connections = |world: &World| world.daemon.log().matches("email: connected").count();
    let before = connections(world);
    world.daemon.start().await;
    eventually("the inbox to be open", async || (connections(world) > before).then_some(())).await;
}

#[tokio::test]
#[ignore = "needs Dovecot and aiosmtpd"]
async fn kill_9_in_a_turn_or_a_send_loses_nothing() {
    let (mut world, mut servers) = Servers::start().await;
    connect(&mut world).await;
    let hold = world.model.will_hold(Reply::say("Never sent."));
    servers.ada_writes("Turn");
    hold.reached().await;
    world.daemon.kill().await;
    connect(&mut world).await;
    servers.next().await.has("Subject: Re: Turn").has("In-Reply-To: <Turn@x>").has("echo: ");

    servers.ada_chats("Between").await;
    fs::write(servers.path("hold"), "").unwrap();
    servers.ada_writes("Send");
    let first = servers.next().await;
    world.daemon.kill().await;
    fs::remove_file(servers.path("hold")).unwrap();
    connect(&mut world).await;

    let repeat = servers.next().await;
    let text = MessageParser::new().parse(&repeat).unwrap().body_text(0).unwrap().into_owned();
    text.has("may be a repeat").has("echo: [Subject: Send]");
    assert_eq!(id_of(repeat.has("In-Reply-To: <Send@x>")), id_of(&first));
    servers.ada_chats("After").await;
    assert_eq!(world.model.calls(), 5);
}

#[tokio::test]
#[ignore = "needs Dovecot and aiosmtpd"]
async fn mail_from_a_downtime_is_answered_once_and_older_mail_never() {
    let (mut world, mut servers) = Servers::start().await;
    servers.use_imap(&world, "imap+starttls", 1);
    servers.ada_writes("Old");
    connect(&mut world).await;
    servers.ada_chats("Before").await;
    world.daemon.stop().await;

    servers.ada_writes("One");
    servers.ada_writes("Two");
    connect(&mut world).await;

    (servers.next().await + &servers.next().await).has("Subject: Re: One").has("Subject: Re: Two");
    world.daemon.stop().await;
    connect(&mut world).await;
    servers.ada_chats("After").await;
    assert_eq!(world.model.calls(), 4);
}

#[tokio::test]
#[ignore = "needs Dovecot and aiosmtpd"]
async fn a_stranger_and_a_forger_get_no_answer_and_no_model_call() {
    let (mut world, mut servers) = Servers::start().await;
    connect(&mut world).await;

    servers.deliver(&letter_with_file(EVE, "Subject: Invoice\n", "Open this", "invoice.pdf", b"%PDF"));
    servers
        .deliver(&format!("Authentication-Results: mx.bot.example; dmarc=fail\n{}", letter(ADA, "", "Pay")));

    servers.ada_chats("Genuine").await;
    assert_eq!(world.model.calls(), 1);
    world.daemon.log().has("did not pass DMARC").lacks("people.example");
}

#[tokio::test]
#[ignore = "needs Dovecot and aiosmtpd"]
async fn a_thread_goes_on_after_a_restart_and_carries_a_file_both_ways() {
    let (mut world, mut servers) = Servers::start().await;
    world.home.set("access.roles", json!({"email:ada@people.example": "owner"}));
    connect(&mut world).await;
    servers.ada_writes("Report");
    let ours = id_of(&servers.next().await);
    world.daemon.stop().await;
    connect(&mut world).await;
    world.model.otherwise(|request| {
        let message = request.texts("user").pop().unwrap();
        Reply::say(&format!(
            "MEDIA:{}",
            message.split_once("saved as ").unwrap().1.split_once(']').unwrap().0
        ))
    });

    let fields = format!("Message-ID: <file@x>\nSubject: Re: Report\nReferences: <Report@x> <{ours}>\n");
    let report = [0, 10, 159, 255].repeat(500_000);
    servers.deliver(&letter_with_file(
        ADA,
        &fields,
        "Send it back\n\nAgent wrote:\n> OLD WORDS",
        "report.bin",
        &report,
    ));

    let answer = servers.next().await;
    let answer = MessageParser::new().parse(&answer).unwrap();
    let file = answer.attachments().last().unwrap();
    assert!(file.attachment_name().unwrap().ends_with("report.bin") && file.contents() == report);
    assert_eq!(answer.references().as_text_list().unwrap(), ["Report@x", &ours, "file@x"]);
    assert_eq!(answer.subject(), Some("Re: Report"));
    world.model.last_request().has("[Subject: Report]").lacks("OLD WORDS");
}

#[tokio::test]
#[ignore = "needs Dovecot and aiosmtpd"]
async fn doctor_names_a_wrong_password_and_an_unknown_authority() {
    let (mut world, _servers) = Servers::start().await;
    world.cli(&["doctor"]).await.stdout.has("ok     email");

    world.home.set_env("EMAIL_PASSWORD", "not-the-password");
    world.cli(&["doctor"]).await.stdout.has("refused the login");

    world.daemon.env.remove("SSL_CERT_FILE");
    world.cli(&["doctor"]).await.stdout.has("failed at TLS");
}
