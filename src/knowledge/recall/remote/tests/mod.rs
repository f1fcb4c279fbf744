mod fakes;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use petasos_adapter::UserId;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::config::{Config, Home};
use crate::domain::{Scope, SessionId, Speaker};
use crate::knowledge::recall::{MemoryWrite, Occasion, Provider};
use crate::store::Store;
use fakes::{Held, KEY};

const BOTH: [&str; 2] = ["honcho", "supermemory"];
const SECRET: &str = "sk-a-secret-of-the-owner";
const PHONE: &str = "15550001111";

struct Rig {
    name: &'static str,
    folder: TempDir,
    origin: String,
    held: Arc<Mutex<Held>>,
}

impl Rig {
    async fn start(name: &'static str) -> Self {
        let (origin, held) =
            fakes::serve(if name == "honcho" { fakes::honcho } else { fakes::supermemory }).await;
        Self { name, folder: TempDir::new().unwrap(), origin, held }
    }

    /// As a new process would have it, with this text in its file.
    fn provider(&self, file: &str) -> Arc<dyn Provider> {
        self.provider_at(&self.origin, KEY, file)
    }

    fn provider_at(&self, url: &str, key: &str, file: &str) -> Arc<dyn Provider> {
        let (home, name) = (Home::at(self.folder.path()), self.name.to_uppercase());
        std::fs::write(home.join(format!("{}.json", self.name)), file).unwrap();
        let env = format!("{name}_BASE_URL={url}\n{name}_API_KEY={key}\nOTHER_API_KEY={SECRET}\n");
        let build = if self.name == "honcho" { super::honcho } else { super::supermemory };
        build(&Config::from_texts(&home, "", &env).unwrap(), &Store::new(&home))
    }

    fn sent(&self) -> String {
        self.held.lock().unwrap().requests.join("\n")
    }

    fn holds(&self, words: &str) -> bool {
        self.held.lock().unwrap().rows.iter().any(|row| row.to_string().contains(words))
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || self.held.lock().unwrap().refusals.is_empty(),
            "a malformed request"
        );
    }
}

fn occasion(scope: &str) -> Occasion {
    let speaker = Speaker { id: UserId::new(PHONE), name: "Roberta".to_owned(), ..Speaker::terminal() };
    Occasion { scope: Scope::new(scope), session: SessionId::new(format!("of {scope}")), speaker }
}

/// Each with a word that only it says.
fn three_scopes() -> [(Occasion, &'static str); 3] {
    let [person, group] = ["person", "group"].map(|kind| occasion(&format!("{kind}:signal:+{PHONE}")));
    [(occasion("owner"), "quince"), (person, "medlar"), (group, "damson")]
}

/// All that the prefetch and the reading tools give.
async fn recalled(provider: &dyn Provider, occasion: &Occasion) -> String {
    let mut all = provider.prefetch(occasion, &format!("fruit {SECRET}")).await.unwrap();
    for tool in
        provider.tools().iter().filter(|tool| !tool.name.ends_with("store") && !tool.name.ends_with("forget"))
    {
        for peer in ["user", "ai"] {
            let arguments = json!({"query": "fruit", "list": true, "peer": peer});
            all.push(provider.call_tool(occasion, &tool.name, arguments).await.unwrap());
        }
    }
    all.join("\n")
}

fn write(old: Option<&str>, new: Option<&str>) -> MemoryWrite {
    MemoryWrite { about_user: true, old: old.map(str::to_owned), new: new.map(str::to_owned) }
}

#[tokio::test]
async fn each_scope_is_recalled_exported_and_erased_alone() {
    for name in BOTH {
        let rig = Rig::start(name).await;
        let provider = rig.provider(r#"{"dialecticCadence": 0}"#);
        for (occasion, word) in three_scopes() {
            assert!(provider.prefetch(&occasion, "fruit").await.unwrap().is_empty());
            for number in 0..3 {
                provider
                    .sync_turn(&occasion, &format!("{word}{number} {SECRET}"), &format!("Ah, {word}"))
                    .await
                    .unwrap();
            }
            provider.memory_written(&occasion, &write(None, Some(&format!("Likes {word}")))).await.unwrap();
        }

        let provider = rig.provider("");
        for (occasion, own) in three_scopes() {
            let export = provider.export(&occasion.scope).await.unwrap().to_string();
            for text in [recalled(&*provider, &occasion).await, export] {
                assert!(
                    three_scopes().iter().all(|(_, word)| text.contains(word) == (*word == own)),
                    "{name}: {text}"
                );
                assert!(
                    [format!("{own}0"), format!("{own}2"), format!("Likes {own}")]
                        .iter()
                        .all(|it| text.contains(it)),
                    "{text}"
                );
            }
        }
        for (occasion, word) in three_scopes() {
            assert!(rig.holds(word));
            provider.erase(&occasion.scope).await.unwrap();
            assert!(!rig.holds(word), "{name} kept {word}");
            provider.erase(&occasion.scope).await.unwrap();
        }
        for private in [SECRET, PHONE, "Roberta", "signal"] {
            assert!(!rig.sent().contains(private), "{name} was sent {private}");
        }
    }
}

#[tokio::test]
async fn a_changed_entry_leaves_the_service_too() {
    for name in BOTH {
        let rig = Rig::start(name).await;
        let provider = rig.provider("");
        for write in [
            write(None, Some("Has a cat")),
            write(None, Some("Lives in Oslo")),
            write(Some("Lives in Oslo"), Some("Lives in Rome")),
        ] {
            provider.memory_written(&occasion("owner"), &write).await.unwrap();
        }
        assert_eq!(["a cat", "Oslo", "Rome"].map(|words| rig.holds(words)), [true, false, true], "{name}");
    }
}

#[tokio::test]
async fn trouble_is_named_and_never_passes_for_success() {
    for name in BOTH {
        let rig = Rig::start(name).await;
        rig.provider("").check().await.unwrap();
        let refused =
            rig.provider_at(&rig.origin, "a-wrong-key-0123456789", "").check().await.unwrap_err().to_string();
        assert!(refused.contains("_API_KEY") && !refused.contains("a-wrong-key"), "{refused}");

        let astray = rig.provider_at(&format!("{}/elsewhere", rig.origin), KEY, "");
        assert!(
            astray.erase(&Scope::new("person:a:1")).await.is_err()
                && astray.export(&Scope::owner()).await.is_err()
        );

        let before = rig.sent();
        for file in ["{", "[]", r#"{"saveMessages": "flase", "auto_capture": "flase"}"#] {
            let broken = rig.provider(file);
            assert!(broken.missing().unwrap().contains(".json"));
            assert!(broken.sync_turn(&occasion("owner"), "Hello there", "Hi").await.is_err());
        }
        let quiet = "\u{feff}{\r\n\"saveMessages\": \" False\", \"dialecticCadence\": \"0\", \"auto_capture\": \"NO\"}";
        rig.provider(quiet).sync_turn(&occasion("owner"), "Hello there", "Hi").await.unwrap();
        assert_eq!(rig.sent(), before);
    }
}

#[tokio::test]
async fn honcho_follows_its_host_block_and_reasons_between_turns() {
    let rig = Rig::start("honcho").await;
    let file =
        json!({"workspace": "root", "peerName": "ada l", "hosts": {"hermes": {"workspace": "shared"}}});
    let (provider, owner) = (rig.provider(&file.to_string()), occasion("owner"));
    // The secret lies across the place where a long message is cut.
    provider.sync_turn(&owner, "I keep bees", &format!("{}{SECRET}", "x".repeat(24_988))).await.unwrap();
    let insight = async {
        while !provider.prefetch(&owner, "honey").await.unwrap().contains(&"Reasoned: I keep bees".to_owned())
        {
        }
    };
    tokio::time::timeout(Duration::from_secs(60), insight).await.unwrap();
    assert!(
        rig.sent().contains("/v3/workspaces/shared/peers/hermes/context?target=ada-l")
            && !rig.holds(&SECRET[..10])
    );

    let run = async |name, arguments: Value| provider.call_tool(&owner, name, arguments).await;
    run("honcho_profile", json!({"card": ["Beekeeper"]})).await.unwrap();
    assert_eq!(run("honcho_profile", json!({})).await.unwrap(), "Beekeeper");
    run("honcho_conclude", json!({"conclusion": "Fears wasps"})).await.unwrap();
    let listed = run("honcho_conclude", json!({"list": true})).await.unwrap();
    run("honcho_conclude", json!({"delete_id": listed[1..].split(']').next()})).await.unwrap();
    assert!(!rig.holds("wasps"));
    for bad in [json!({}), json!({"delete_id": ".."}), json!({"list": true, "peer": "bob"})] {
        assert!(run("honcho_conclude", bad).await.is_err());
    }
    provider.erase(&owner.scope).await.unwrap();
    assert!(!rig.holds("Beekeeper") && rig.holds("\"workspace\""), "others may use the owner's workspace");
}

#[tokio::test]
async fn supermemory_opens_custom_containers_to_the_owner_alone() {
    let rig = Rig::start("supermemory").await;
    let file = json!({"container_tag": "bot-{identity}", "enable_custom_container_tags": true, "custom_containers": ["work-notes"]});
    let (provider, [(owner, _), (member, _), _]) = (rig.provider(&file.to_string()), three_scopes());
    let note =
        json!({"content": "Ship on Friday", "metadata": {"nested": {}}, "container_tag": "work-notes"});
    provider.call_tool(&owner, "supermemory_store", note).await.unwrap();
    provider.call_tool(&owner, "supermemory_store", json!({"content": "Fears wasps"})).await.unwrap();
    provider.sync_turn(&owner, "Thanks!", "Any time").await.unwrap();
    assert!(rig.holds("work_notes") && rig.holds("bot_default") && !rig.holds("Any time"));

    for tag in ["work_notes", "bot_default"] {
        let found = provider
            .call_tool(&member, "supermemory_search", json!({"query": "a", "container_tag": tag}))
            .await;
        assert!(!format!("{found:?}").contains("Friday") && !format!("{found:?}").contains("wasps"));
    }
    assert!(!provider.prompt_block(&member.scope).contains("work_notes"));
    let forget = async || provider.call_tool(&owner, "supermemory_forget", json!({"query": "wasps"})).await;
    assert_eq!(forget().await.unwrap(), "Forgotten: Fears wasps");
    assert!(forget().await.is_err());
}
