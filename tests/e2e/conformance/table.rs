//! The table in `docs/platforms.md`, which the connectors write.

use std::fs;
use std::path::Path;

use petasos_adapter::Connector;

use super::CONNECTORS;

const HEAD: &str = "| Platform | Name, prefix | Can | Files in, out | An outage can lose | Tested against |\n\
                    |---|---|---|---|---|---|\n";

fn size(bytes: u64) -> String {
    match bytes {
        0 => "none".to_owned(),
        _ if bytes.is_multiple_of(1 << 20) => format!("{} MiB", bytes >> 20),
        _ => format!("{} MB", (bytes as f64 / 1e5).round() / 10.0),
    }
}

fn row(connector: &Connector, docs: &Path) -> String {
    let Connector { name, title, outage_loses, tested_against, capabilities: can, .. } = connector;
    let page = title.split(['/', '(']).next().unwrap().trim().to_lowercase().replace(' ', "-") + ".md";
    assert!(docs.join(&page).exists() && !outage_loses.is_empty(), "{name} needs {page} and outage_loses");
    let abilities = [
        (can.groups, "groups"),
        (can.follows_threads, "threads"),
        (can.edits, "edits"),
        (can.buttons, "buttons"),
        (can.typing_lasts.is_some(), "typing"),
        (can.read_back, "read-back"),
        (can.catches_up, "catch-up"),
    ];
    let abilities: Vec<&str> = abilities.iter().filter(|(has, _)| *has).map(|(_, word)| *word).collect();
    let abilities = if abilities.is_empty() { "text".to_owned() } else { abilities.join(", ") };
    let prefix = connector.prefix.unwrap_or(name).to_uppercase();
    let files = format!("{}, {}", size(can.max_download), size(can.max_upload));
    format!(
        "| [{title}]({page}) | `{name}`, `{prefix}` | {abilities} | {files} | {outage_loses} | {tested_against} |\n"
    )
}

#[test]
fn the_docs_say_what_the_connectors_declare() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = fs::read_to_string(docs.join("platforms.md")).unwrap();
    let (before, rest) = page.split_once(HEAD).unwrap();
    let (written, after) = rest.split_at(rest.find("\n\n").unwrap() + 1);
    let rows: String = CONNECTORS.iter().map(|connector| row(connector, &docs)).collect();

    if std::env::var_os("REWRITE_DOCS").is_some() {
        fs::write(docs.join("platforms.md"), [before, HEAD, &rows, after].concat()).unwrap();
    } else {
        assert_eq!(written, rows, "docs/platforms.md is stale: run this test with REWRITE_DOCS=1");
    }
}
