//! What is particular to mail: who is believed, threads, and what is cut from a body.

use mail_parser::MessageParser;

use crate::harness::email::{ADDRESS, PASSED, letter, letter_with_file};
use crate::harness::{ADA, EVE, Email, Fault, Person, Platform, Reply, Words, World};

async fn stopped() -> (World, Email, Person) {
    let mut world = World::stopped().await;
    let email = Email::join(&mut world).await;
    let ada = email.in_private(ADA);
    (world, email, ada)
}

async fn connected() -> (World, Email, Person) {
    let (mut world, email, ada) = stopped().await;
    world.connect().await;
    (world, email, ada)
}

fn last_message(world: &World) -> String {
    world.model.last_request().texts("user").pop().unwrap()
}

pub fn id_of(mail: &str) -> String {
    MessageParser::new().parse(mail).unwrap().message_id().unwrap().to_owned()
}

#[tokio::test]
async fn forged_and_automatic_mail_is_not_fetched_and_the_log_says_why() {
    let (world, email, ada) = connected().await;
    let genuine = letter(ADA, "", "Hello");
    let judged = |result: &str| {
        genuine.replace(PASSED, &format!("Authentication-Results: mx.bot.example; {result}\n"))
    };
    let automatic = |field: &str| (letter(ADA, &format!("{field}\n"), "Hello"), "it is an automatic reply");
    let cases = [
        (genuine.replace(PASSED, ""), "it has no Authentication-Results"),
        (format!("Authentication-Results: mx.bot.example; dmarc=fail\n{genuine}"), "it did not pass DMARC"),
        (judged("dmarc=pass header.from=other.example"), "its DMARC result is not for the domain"),
        (judged("spf=pass (a; dmarc=pass header.from=people.example )"), "the receiving server gave it no"),
        (
            judged("spf=pass smtp.mailfrom=\"; dmarc=pass header.from=people.example \""),
            "the receiving server gave",
        ),
        (letter(ADA, "From: bob@people.example\n", "Hello"), "it does not have exactly one From"),
        (
            genuine.replace("<ada@people.example>", "<ada@people.example>, eve@people.example"),
            "it does not have",
        ),
        (genuine.replace("ada@", "agent@").replace("people.", "bot."), "it is from our own address"),
        automatic("Auto-Submitted: auto-replied"),
        automatic("List-Id: <talk.people.example>"),
        automatic("Precedence: bulk"),
        automatic("Return-Path: <>"),
    ];
    for (mail, why) in &cases {
        world.daemon.logs(&format!("mail {}0 is ignored: {why}", email.deliver(mail))).await;
    }
    email.deliver(&letter(EVE, "", "Hello"));

    ada.chats("Genuine").await;
    assert_eq!((email.calls("body").len(), world.model.calls()), (1, 1));
    world.daemon.log().lacks("people.example").lacks(ADDRESS);
}

#[tokio::test]
async fn the_receiving_server_can_be_named_or_the_check_turned_off() {
    let (mut world, email, ada) = stopped().await;
    world.home.set_env("EMAIL_AUTHSERV_ID", "MX.bot.example");
    world.connect().await;
    email.deliver(&letter(ADA, "", "Forged").replace("mx.bot.example", "mx.bot.example.other.example"));
    email.deliver(&format!(
        "Authentication-Results: filter.bot.example; none\n{}",
        letter(ADA, "", "Genuine")
    ));
    ada.hears("echo: Genuine").await;

    world.daemon.stop().await;
    world.home.set_env("EMAIL_TRUST_FROM_HEADER", "true");
    world.connect().await;
    email.deliver(&letter(ADA, "", "Unchecked").replace(PASSED, ""));
    ada.hears("echo: Unchecked").await;
    assert_eq!(world.model.calls(), 2);
}

#[tokio::test]
async fn a_thread_is_one_conversation_and_is_answered_to_its_author_alone() {
    let (world, email, ada) = connected().await;
    let fields = "Message-ID: <first@x>\nSubject: =?utf-8?q?Caf=C3=A9=0D=0ABcc:_eve@people.example?=\n\
                  Reply-To: eve@people.example\nCc: bob@people.example\n";
    email.deliver(&letter(ADA, fields, "Book a table"));
    let first = ada.hears("[Subject: Café").await.markup;
    first.has("In-Reply-To: <first@x>").has("Auto-Submitted: auto-replied").lacks("\nBcc:").lacks("\nCc:");
    assert!(MessageParser::new().parse(&first).unwrap().subject().unwrap().starts_with("Re: Café"));

    email.deliver(&letter(ADA, "Message-ID: <other@x>\nSubject: Taxes\n", "Due when?"));
    ada.hears("Due when?").await.markup.has("Subject: Re: Taxes");
    world.model.last_request().lacks("Book a table");

    let fields = format!("Message-ID: <second@x>\nSubject: Re: Table\nIn-Reply-To: <{}>\n", id_of(&first));
    email.deliver(&letter(ADA, &fields, "For two"));
    ada.hears("echo: For two").await.markup.has("Subject: Re: Table").has("In-Reply-To: <second@x>");
    world.model.last_request().has("Book a table").lacks("Due when?");
}

#[tokio::test]
async fn history_and_signatures_are_cut_and_answers_are_kept() {
    let (world, email, ada) = connected().await;
    world.model.otherwise(|_| Reply::say("Noted."));
    let ours = id_of(&ada.asks("Hello").await.markup);
    let (plain, html) = ("Content-Type: text/plain", "Content-Type: text/html");
    for (field, body, kept) in [
        (
            plain,
            "Yes\n\n-- \nAda\n\nOn 1 May 2026 at 9:00, Agent <\nagent@bot.example> wrote:\n\n> OLD",
            "Yes",
        ),
        (plain, "Yes\n\nSent from my iPhone\n\n> On 1 May, Agent wrote:\n> OLD", "Yes"),
        (plain, "Yes\n\n________\nFrom: Agent\nSent: Friday\n\nOLD", "Yes"),
        (plain, "> Tea?\nNo\n> Cake?\nYes\n> OLD\n\n-- \nOLD", "> Tea?\nNo\n> Cake?\nYes"),
        (plain, "Why this:\n> error 7", "Why this:\n> error 7"),
        (
            plain,
            "See below\nFrom: Agent\nSent: Friday\nTea? No",
            "See below\nFrom: Agent\nSent: Friday\nTea? No",
        ),
        (
            "Subject: Fwd: Bill",
            "Pay?\nFrom: Shop\nSent: Friday\n7 euros",
            "Pay?\nFrom: Shop\nSent: Friday\n7 euros",
        ),
        (
            html,
            "<style type=x>OLD</style><div dir=ltr>Tea &amp; cake</div><div><a href=\"https://a.example\">menu</a></div>\
             <div>Agent wrote:</div><blockquote class=q><p>OLD</p></blockquote>",
            "Tea & cake\nmenu (https://a.example)",
        ),
    ] {
        email.deliver(&letter(ADA, &format!("In-Reply-To: <{ours}>\n{field}\n"), body));
        ada.hears("Noted.").await;
        assert!(last_message(&world).ends_with(kept), "{body:?} became {:?}", last_message(&world));
    }
}

#[tokio::test]
async fn a_reply_to_a_notice_brings_the_notice_along() {
    let (world, email, ada) = connected().await;
    world.cli(&["send", "-t", "email:Ada@people.example", "Disk full"]).await.success();
    let notice = ada.next().await.markup;
    notice.has("Subject: Disk full").has("Auto-Submitted: auto-generated");

    let fields = format!("In-Reply-To: <{}>\n", id_of(&notice));
    email.deliver(&letter(ADA, &fields, "Which?\n\nAgent wrote:\n> Disk full"));

    ada.hears("Which?").await.has("Disk full");
}

#[tokio::test]
async fn hosts_and_ports_work_without_a_base_url() {
    let (mut world, _email, ada) = stopped().await;
    let config = world.home.read("config.yaml");
    for protocol in ["imap", "smtp"] {
        let port = config.split_once(&format!("{protocol}://127.0.0.1:")).unwrap().1.split(['?', '"']).next();
        world.home.set_env(&format!("EMAIL_{}_HOST", protocol.to_uppercase()), "127.0.0.1");
        world.home.set_env(&format!("EMAIL_{}_PORT", protocol.to_uppercase()), port.unwrap());
    }
    world.home.set("platforms.email", serde_json::Value::Null);
    world.connect().await;

    ada.chats("Hello").await;
}

#[tokio::test]
async fn a_huge_mail_is_not_fetched() {
    let (_world, email, ada) = connected().await;

    email.deliver(&letter(ADA, "Subject: Film\n", &"x".repeat(36_000_000)));

    ada.hears("larger than 36 MB").await.has("Film");
    assert_eq!(email.calls("body").len(), 0);
}

#[tokio::test]
async fn a_server_without_idle_is_polled_and_a_refused_fetch_is_tried_again() {
    let (mut world, email, ada) = stopped().await;
    email.inbox.change(|inbox| inbox.lacks_idle = true);
    world.home.set_env("EMAIL_POLL_INTERVAL", "1");
    world.home.set("platforms.email.skip_attachments", true);
    world.connect().await;
    email.inject(Fault::SERVER_ERROR.on("body").times(1));

    email.deliver(&letter_with_file(ADA, "", "Hello", "notes.bin", b"notes"));

    assert_eq!((ada.next().await.text.as_str(), email.failures("body")), ("echo: Hello", 1));
}

#[tokio::test]
async fn old_mail_is_not_answered_and_a_renumbered_inbox_loses_nothing() {
    let (mut world, email, ada) = stopped().await;
    ada.says("Old");
    // Arrival is known only to the second.
    let arrived = chrono::Utc::now().timestamp();
    crate::harness::eventually("the next second", async || {
        (chrono::Utc::now().timestamp() > arrived).then_some(())
    })
    .await;
    world.connect().await;
    ada.chats("Before").await;
    world.daemon.stop().await;

    ada.says("Meanwhile");
    email.inbox.change(|inbox| inbox.renumberings = 9);
    world.connect().await;

    assert_eq!((ada.next().await.text.as_str(), world.model.calls()), ("echo: Meanwhile", 2));
}

#[tokio::test]
async fn mails_without_an_id_are_one_only_if_their_text_and_arrival_agree() {
    let (world, email, ada) = connected().await;
    let now = chrono::Utc::now();

    for (text, seconds) in [("Door open", 0), ("Door shut", 0), ("Door open", 1)] {
        email.deliver_at(&letter(ADA, "", text), now + chrono::TimeDelta::seconds(seconds));
        ada.hears(text).await;
    }
    email.deliver_at(&letter(ADA, "", "Door shut"), now);

    ada.chats("Next").await;
    assert_eq!(world.model.calls(), 4);
}

#[tokio::test]
async fn only_the_response_code_tells_a_busy_server_from_a_bad_password() {
    let (world, email, _) = stopped().await;
    let (busy, bad) = ("takes no login just now", "refused the login");
    for (status, verdict) in [
        ("NO [UNAVAILABLE] try later", busy),
        ("NO [inuse] try later", busy),
        ("NO [SERVERBUG] sorry", busy),
        ("NO [AUTHENTICATIONFAILED] two more and you meet the [LIMIT]", bad),
        ("NO UNAVAILABLE", bad),
    ] {
        email.heal();
        email.inject(Fault::Error(400, status).on("LOGIN"));

        world.cli(&["doctor"]).await.stdout.has(verdict);
    }
}
